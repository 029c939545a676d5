lib_sources += files(
  'heap.c', 'intake.c', 'ledger.c', 'relay.c', 'round.c', 'schedule.c', 'tickets.c',
)
