lib_sources += files('door.c', 'drain.c', 'flush.c', 'producer.c', 'publish.c')
