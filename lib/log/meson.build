lib_sources += files(
  'append.c', 'copy.c', 'follow.c', 'listing.c', 'load.c', 'log.c', 'loss.c', 'marks.c', 'read.c',
  'replicas.c', 'rescue.c', 'retire.c', 'roll.c', 'seek.c', 'segment.c', 'spare.c', 'sync.c',
  'sync_queue.c', 'topic_files.c', 'verify.c', 'walk.c',
)
shared_headers += files(
  'append.h', 'copy.h', 'follow.h', 'load.h', 'log.h', 'marks.h', 'read.h', 'replicas.h',
  'rescue.h', 'retire.h', 'roll.h', 'seek.h', 'segment.h', 'spare.h', 'sync.h', 'sync_queue.h',
  'verify.h',
)
