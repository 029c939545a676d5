lib_sources += files('budget.c', 'excess.c', 'quota.c', 'retention.c', 'room.c')
shared_headers += files('budget.h', 'excess.h', 'retention.h', 'room.h')
