cool_sources += files(
  'broker_worker.c', 'bus.c', 'checkpointer.c', 'clients.c', 'copier.c', 'drainer.c',
  'exposition.c', 'metrics.c', 'rewriter.c', 'snapshot.c', 'status.c', 'syncer.c', 'workers.c',
)
