lib_sources += files('codec.c', 'index.c')
