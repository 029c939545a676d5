lib_sources += files(
  'append.c', 'copy.c', 'export.c', 'follow.c', 'id_table.c', 'ids.c', 'key_index.c', 'listing.c', 'load.c',
  'log.c', 'loss.c', 'marks.c', 'packer.c', 'read.c', 'replicas.c', 'rescue.c', 'retire.c',
  'rewrite.c', 'roll.c', 'seek.c', 'segment.c', 'spare.c', 'sync.c', 'sync_queue.c',
  'topic_files.c', 'unpack.c', 'verify.c', 'visit.c', 'walk.c',
)
shared_headers += files(
  'append.h', 'copy.h', 'export.h', 'follow.h', 'id_table.h', 'ids.h', 'key_index.h', 'load.h', 'log.h',
  'marks.h', 'read.h', 'replicas.h', 'rescue.h', 'retire.h', 'rewrite.h', 'roll.h', 'seek.h',
  'segment.h', 'spare.h', 'sync.h', 'sync_queue.h', 'trail.h', 'verify.h', 'visit.h',
)
