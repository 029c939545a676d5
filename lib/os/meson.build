lib_sources += files('bell.c', 'clock.c', 'file.c', 'fork.c', 'stamp.c', 'sys.c', 'wake.c')
