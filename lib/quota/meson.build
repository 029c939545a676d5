lib_sources += files('budget.c', 'quota.c', 'retention.c')
shared_headers += files('budget.h', 'retention.h')
