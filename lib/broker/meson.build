lib_sources += files('account.c', 'attach.c', 'broker.c', 'cache.c', 'identity.c', 'site.c')
