lib_sources += files(
  'fetch.c', 'heap.c', 'outcome.c', 'round.c', 'schedule.c', 'tickets.c', 'uncommitted.c',
)
cool_sources += files('relay.c', 'scout.c')
shared_headers += files('relay.h')
