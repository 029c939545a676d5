foreach name : ['age', 'retention']
  test('broker_' + name,
    executable('test_' + name, 'test_' + name + '.c', dependencies: seam_dep),
    suite: 'broker',
    timeout: 600,
  )
endforeach
