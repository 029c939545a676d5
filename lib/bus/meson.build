lib_sources += files(
  'bus.c', 'clients.c', 'exposition.c', 'keeper.c', 'metrics.c', 'scribe.c', 'snapshot.c',
  'status.c', 'syncer.c', 'tender.c', 'workers.c',
)
