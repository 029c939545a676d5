lib_sources += files(
  'broker_worker.c', 'bus.c', 'checkpointer.c', 'clients.c', 'drainer.c', 'exposition.c',
  'metrics.c', 'snapshot.c', 'status.c', 'syncer.c', 'workers.c',
)
