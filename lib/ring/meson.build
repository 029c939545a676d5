lib_sources += files('directory.c', 'mapped.c', 'ring.c', 'roster.c')
shared_headers += files('directory.h', 'mapped.h', 'ring.h', 'roster.h')
