foreach name : ['exposition', 'metrics']
  test(name,
    executable('test_' + name, 'test_' + name + '.c',
      include_directories: private_include,
      dependencies: [support_dep, weir_dep],
    ),
    suite: 'metrics',
    timeout: 120,
  )
endforeach
