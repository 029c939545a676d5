cool_sources += files('client.c')
shared_headers += files('client.h')
