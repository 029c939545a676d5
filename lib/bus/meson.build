cool_sources += files(
  'broker_worker.c', 'budget.c', 'bus.c', 'checkpointer.c', 'clients.c', 'copier.c', 'drainer.c',
  'exposition.c', 'metrics.c', 'rewriter.c', 'snapshot.c', 'status.c', 'syncer.c', 'workers.c',
)
shared_headers += files('bus.h')
