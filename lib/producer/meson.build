lib_sources += files('admission.c', 'headers.c', 'publish.c', 'receipt.c')
cool_sources += files('producer.c')
shared_headers += files('producer.h')
