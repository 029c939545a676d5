cool_sources += files('backup.c', 'target.c')
