lib_sources += files('codec.c', 'identity.c', 'index.c', 'scan.c', 'segment_header.c')
shared_headers += files('body.h', 'codec.h', 'identity.h', 'index.h', 'record.h', 'scan.h',
  'segment_header.h')
