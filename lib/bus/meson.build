lib_sources += files('bus.c', 'exposition.c', 'keeper.c', 'metrics.c', 'scribe.c',
  'snapshot.c', 'status.c', 'tender.c', 'workers.c')
