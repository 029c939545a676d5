lib_sources += files(
  'append.c', 'copy.c', 'follow.c', 'listing.c', 'load.c', 'log.c', 'loss.c', 'read.c', 'rescue.c',
  'retire.c', 'roll.c', 'seek.c', 'segment.c', 'spare.c', 'sync.c', 'topic_files.c', 'verify.c',
  'walk.c',
)
shared_headers += files(
  'append.h', 'copy.h', 'follow.h', 'load.h', 'log.h', 'read.h', 'rescue.h', 'retire.h', 'seek.h',
  'segment.h', 'spare.h', 'sync.h', 'verify.h',
)
