lib_sources += files(
  'fetch.c', 'heap.c', 'relay.c', 'round.c', 'schedule.c', 'tickets.c', 'uncommitted.c',
)
shared_headers += files('relay.h')
