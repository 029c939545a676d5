lib_sources += files('directory.c', 'mapped.c', 'ring.c', 'roster.c')
