lib_sources += files('assert.c', 'crc32c.c', 'hash.c', 'siphash.c', 'sized.c')
cool_sources += files('error.c', 'finding.c', 'name.c')
shared_headers += files(
  'assert.h', 'bitset.h', 'bytes.h', 'cancel.h', 'crc32c.h', 'error.h', 'finding.h', 'hash.h',
  'name.h', 'siphash.h', 'sized.h',
)
