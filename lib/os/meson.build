lib_sources += files(
  'access.c', 'bell.c', 'clock.c', 'file.c', 'fork.c', 'mutex.c', 'stamp.c', 'sys.c', 'wake.c',
)
