# The tests of DEFLATE, which share their inputs.
foreach name, suites : {
  'deflate': ['format'],
  'inflate': ['format'],
  'zlib': ['format', 'external'],
}
  test('format/' + name,
    executable('test_' + name, 'test_' + name + '.c', 'samples.c',
      c_args: '-DZLIB_PEER="@0@"'.format(meson.current_source_dir() / 'zlib_peer.py'),
      include_directories: private_include,
      dependencies: [support_dep, weir_dep],
    ),
    suite: suites,
    timeout: 600,
  )
endforeach
