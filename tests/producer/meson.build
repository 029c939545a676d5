foreach name : ['back_pressure', 'publish', 'serialize']
  test('producer_' + name,
    executable('test_' + name, 'test_' + name + '.c', dependencies: seam_dep),
    suite: 'producer',
    timeout: 600,
  )
endforeach
