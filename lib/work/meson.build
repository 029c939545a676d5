lib_sources += files('work.c')
