lib_sources += files(
  'drain.c', 'durable_offsets.c', 'flush.c', 'move.c', 'placement.c', 'producer_ring.c', 'replay.c',
  'tend.c', 'topic.c', 'window.c',
)
shared_headers += files(
  'drain.h', 'durable_offsets.h', 'move.h', 'placement.h', 'producer_ring.h', 'replay.h', 'tend.h',
  'topic.h',
)
