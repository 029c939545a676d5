foreach name : ['checksums', 'conventions']
  test('base_' + name,
    executable('test_' + name, 'test_' + name + '.c', dependencies: seam_dep),
    suite: 'base',
    timeout: 600,
  )
endforeach
