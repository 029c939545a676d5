lib_sources += files('demand.c', 'quota.c', 'retention.c', 'room.c')
cool_sources += files('budget.c', 'excess.c', 'hold.c', 'rewrite_room.c')
shared_headers += files(
  'budget.h', 'demand.h', 'excess.h', 'hold.h', 'retention.h', 'rewrite_room.h', 'room.h',
)
