lib_sources += files(
  'budget.c', 'demand.c', 'excess.c', 'hold.c', 'quota.c', 'retention.c', 'rewrite_room.c', 'room.c',
)
shared_headers += files('budget.h', 'demand.h', 'excess.h', 'hold.h', 'retention.h', 'rewrite_room.h', 'room.h')
