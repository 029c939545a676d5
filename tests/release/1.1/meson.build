sample_features = executable('sample_features', 'sample_features.c',
  dependencies: weir_dep,
  link_args: '-Wl,--wrap=weir_sys_boot_id',
)
test_features = find_program('test_features.sh')

foreach name, run : {
  'store_of_release_1.1_opens_whole': [test_stores, sample_store, files('stores-1.1.tar.gz')],
  'features_of_release_1.1_open_whole': [test_features, sample_features, files('stores-1.1.tar.gz')],
  'new_features_open_whole': [test_features, sample_features, []],
}
  test(name, run[0], args: [run[1], run[2]], suite: 'release', timeout: 120)
endforeach
