lib_sources += files('codec.c', 'identity.c', 'index.c', 'segment_header.c')
