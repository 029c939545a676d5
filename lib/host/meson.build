cool_sources += files('host.c')
