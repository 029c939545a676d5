lib_sources += files('door.c', 'producer.c', 'publish.c')
