lib_sources += files('admission.c', 'producer.c', 'publish.c', 'receipt.c')
shared_headers += files('producer.h')
