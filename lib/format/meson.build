lib_sources += files(
  'codec.c', 'deflate.c', 'deflate_block.c', 'huffman.c', 'index.c', 'inflate.c', 'pack.c',
  'scan.c',
)
cool_sources += files('identity.c', 'segment_header.c')
shared_headers += files(
  'body.h', 'codec.h', 'deflate.h', 'extras.h', 'identity.h', 'index.h', 'key_page.h', 'pack.h',
  'record.h', 'scan.h', 'segment_header.h',
)
