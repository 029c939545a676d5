foreach name : ['index', 'loss', 'record']
  test('log/' + name,
    executable('test_' + name, 'test_' + name + '.c',
      include_directories: private_include,
      dependencies: [support_dep, weir_dep],
    ),
    suite: 'log',
  )
endforeach
