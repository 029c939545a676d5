lib_sources += files('ring.c')
cool_sources += files('directory.c', 'mapped.c', 'roster.c')
shared_headers += files('directory.h', 'mapped.h', 'ring.h', 'roster.h')
