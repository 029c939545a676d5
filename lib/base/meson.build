lib_sources += files('crc32c.c', 'error.c', 'finding.c', 'hash.c', 'name.c', 'sized.c')
