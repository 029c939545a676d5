lib_sources += files('broker.c', 'budget.c', 'retention.c')
