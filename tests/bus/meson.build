foreach name : [
  'accounting', 'guest', 'model', 'open', 'resources', 'scale', 'silence', 'stats', 'stress',
  'sync', 'verify',
]
  test('bus_' + name,
    executable('test_' + name, 'test_' + name + '.c', dependencies: seam_dep),
    suite: 'bus',
    timeout: 600,
  )
endforeach
