lib_sources += files('drain.c', 'flush.c', 'producer_ring.c', 'window.c')
cool_sources += files(
  'durable_offsets.c', 'move.c', 'placement.c', 'replay.c', 'tend.c', 'topic.c',
)
shared_headers += files(
  'drain.h', 'durable_offsets.h', 'move.h', 'placement.h', 'producer_ring.h', 'replay.h', 'tend.h',
  'topic.h',
)
