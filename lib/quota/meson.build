lib_sources += files('demand.c', 'excess.c', 'quota.c', 'retention.c', 'rewrite_room.c', 'room.c')
cool_sources += files('budget.c', 'hold.c')
shared_headers += files(
  'budget.h', 'demand.h', 'excess.h', 'hold.h', 'retention.h', 'rewrite_room.h', 'room.h',
)
