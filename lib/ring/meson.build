lib_sources += files('mapped.c', 'ring.c')
