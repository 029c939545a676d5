lib_sources += files(
  'assert.c', 'crc32c.c', 'error.c', 'finding.c', 'hash.c', 'name.c', 'siphash.c', 'sized.c',
)
shared_headers += files(
  'assert.h', 'bitset.h', 'bytes.h', 'cancel.h', 'crc32c.h', 'error.h', 'finding.h', 'hash.h',
  'name.h', 'siphash.h', 'sized.h',
)
