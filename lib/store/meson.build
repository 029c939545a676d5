cool_sources += files(
  'catalog.c', 'checkpoint.c', 'footprint.c', 'id_file.c', 'metadata_file.c', 'offsets.c',
  'open.c', 'recover.c', 'recovered_state.c', 'ring_recovery.c', 'store.c', 'topic_directory.c',
)
shared_headers += files(
  'backup_state.h', 'catalog.h', 'checkpoint.h', 'footprint.h', 'id_file.h', 'offsets.h', 'open.h',
  'recover.h', 'store.h', 'topic_directory.h',
)
