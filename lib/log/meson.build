lib_sources += files('append.c', 'cache.c', 'copy.c', 'follow.c', 'index.c', 'listing.c',
  'load.c', 'log.c', 'loss.c', 'read.c', 'rescue.c', 'retire.c', 'roll.c', 'seek.c', 'segment.c',
  'site.c', 'spare.c', 'sync.c', 'verify.c', 'walk.c')
