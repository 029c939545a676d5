lib_sources += files(
  'append.c', 'copy.c', 'follow.c', 'listing.c', 'load.c', 'log.c', 'loss.c', 'read.c', 'rescue.c',
  'retire.c', 'roll.c', 'seek.c', 'segment.c', 'shelf.c', 'spare.c', 'sync.c', 'verify.c', 'walk.c',
)
