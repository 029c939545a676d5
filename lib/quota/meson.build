lib_sources += files('budget.c', 'retention.c', 'share.c')
