lib_sources += files('codec.c', 'identity.c', 'index.c', 'segment_header.c')
shared_headers += files('codec.h', 'identity.h', 'index.h', 'record.h', 'segment_header.h')
