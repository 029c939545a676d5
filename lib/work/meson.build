lib_sources += files('work.c')
shared_headers += files('work.h')
