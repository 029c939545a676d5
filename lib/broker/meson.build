lib_sources += files('account.c', 'broker.c', 'cache.c', 'storage.c')
cool_sources += files('attach.c', 'identity.c')
shared_headers += files('account.h', 'attach.h', 'identity.h', 'storage.h')
