lib_sources += files('broker.c', 'cache.c', 'site.c')
