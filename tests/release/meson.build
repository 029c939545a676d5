sample_store = executable('sample_store', 'sample_check.c', 'sample_main.c', 'sample_upgrade.c',
  'sample_write.c',
  dependencies: crash_dep,
)
test_stores = find_program('test_stores.sh')

test('release/store_1.0', test_stores,
  args: [sample_store, files('store-1.0.tar.gz')],
  suite: 'release',
  timeout: 120,
)
test('release/upgrade_1.0', test_stores,
  args: [sample_store, files('store-1.0.tar.gz'), 'upgrade'],
  suite: 'release',
  timeout: 600,
)
test('release/moved_store', test_stores,
  args: sample_store,
  suite: 'release',
  timeout: 120,
)

# Instrumentation takes more memory than the whole profile.
if get_option('b_sanitize') == 'none' and not get_option('b_coverage')
  test('release/small_profile',
    executable('test_small_profile', 'test_small_profile.c', dependencies: [support_dep, weir_dep]),
    suite: 'release',
    timeout: 120,
  )
endif
