sample_store = executable('sample_store', 'sample_check.c', 'sample_main.c', 'sample_write.c',
  dependencies: weir_dep,
  link_args: '-Wl,--wrap=weir_sys_boot_id',
)
test_stores = find_program('test_stores.sh')

test('store_of_release_1.0_opens_whole', test_stores,
  args: [sample_store, files('store-1.0.tar.gz')],
  suite: 'release',
  timeout: 120,
)
test('new_store_opens_whole_after_a_move', test_stores,
  args: sample_store,
  suite: 'release',
  timeout: 120,
)

# Instrumentation takes more memory than the whole profile.
if get_option('b_sanitize') == 'none' and not get_option('b_coverage')
  test('small_profile_keeps_its_bounds',
    executable('test_small_profile', 'test_small_profile.c', dependencies: [support_dep, weir_dep]),
    suite: 'release',
    timeout: 120,
  )
endif
