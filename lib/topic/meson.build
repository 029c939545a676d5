lib_sources += files(
  'drain.c', 'durable_offsets.c', 'flush.c', 'linger.c', 'placement.c', 'producer_ring.c',
  'replay.c', 'topic.c',
)
shared_headers += files(
  'drain.h', 'durable_offsets.h', 'linger.h', 'placement.h', 'producer_ring.h', 'replay.h',
  'topic.h',
)
