lib_sources += files('assert.c', 'crc32c.c', 'error.c', 'finding.c', 'hash.c', 'name.c', 'sized.c')
