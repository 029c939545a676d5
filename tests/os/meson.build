foreach name : ['wake']
  test('os_' + name,
    executable('test_' + name, 'test_' + name + '.c', dependencies: seam_dep),
    suite: 'os',
    timeout: 600,
  )
endforeach
