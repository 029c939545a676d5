lib_sources += files('admission.c', 'producer.c', 'publish.c')
shared_headers += files('producer.h')
