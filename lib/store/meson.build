lib_sources += files(
  'catalog.c', 'census.c', 'checkpoint.c', 'document.c', 'folder.c', 'offsets.c', 'open.c',
  'recover.c', 'salvage.c', 'store.c',
)
