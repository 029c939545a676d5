lib_sources += files(
  'fetch.c', 'heap.c', 'outcome.c', 'relay.c', 'round.c', 'schedule.c', 'scout.c', 'tickets.c',
  'uncommitted.c',
)
shared_headers += files('relay.h')
