cool_sources += files(
  'catalog.c', 'checkpoint.c', 'footprint.c', 'id_file.c', 'metadata_file.c', 'offsets.c',
  'open.c', 'recover.c', 'recovered_state.c', 'ring_recovery.c', 'store.c', 'topic_directory.c',
)
shared_headers += files(
  'checkpoint.h', 'footprint.h', 'open.h', 'recover.h', 'store.h', 'topic_directory.h',
)
