foreach name : ['ring']
  test('ring_' + name,
    executable('test_' + name, 'test_' + name + '.c', dependencies: seam_dep),
    suite: 'ring',
    timeout: 600,
  )
endforeach
