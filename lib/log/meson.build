lib_sources += files(
  'append.c', 'encode.c', 'hint.c', 'id_table.c', 'ids.c', 'key_index.c', 'log.c', 'marks.c',
  'packer.c', 'read.c', 'retire.c', 'roll.c', 'segment.c', 'sync.c', 'sync_queue.c',
  'topic_files.c', 'unpack.c', 'visit.c', 'walk.c',
)
cool_sources += files(
  'copy.c', 'export.c', 'follow.c', 'listing.c', 'load.c', 'loss.c', 'replicas.c', 'rescue.c',
  'rewrite.c', 'seek.c', 'spare.c', 'verify.c',
)
shared_headers += files(
  'append.h', 'copy.h', 'export.h', 'follow.h', 'hint.h', 'id_table.h', 'ids.h', 'key_index.h',
  'load.h', 'log.h', 'marks.h', 'read.h', 'replicas.h', 'rescue.h', 'retire.h', 'rewrite.h',
  'roll.h', 'seek.h', 'segment.h', 'spare.h', 'sync.h', 'sync_queue.h', 'trail.h', 'verify.h',
  'visit.h',
)
