lib_sources += files('clock.c', 'mutex.c', 'stamp.c', 'wait_set.c', 'wake.c')
cool_sources += files('access.c', 'file.c', 'fork.c', 'sys.c')
shared_headers += files(
  'access.h', 'clock.h', 'cpu.h', 'event.h', 'file.h', 'fork.h', 'mutex.h', 'spin.h', 'stamp.h',
  'sys.h', 'vector.h', 'wait_set.h',
)
