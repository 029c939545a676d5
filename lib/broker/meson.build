lib_sources += files('account.c', 'attach.c', 'broker.c', 'cache.c', 'identity.c', 'storage.c')
shared_headers += files('account.h', 'attach.h', 'identity.h', 'storage.h')
