relay_test_dep = declare_dependency(
  link_with: static_library('relay_recorder', 'recorder.c', dependencies: support_dep),
  dependencies: [support_dep, weir_dep],
)

foreach name : ['delivery', 'flow', 'lifecycle', 'stress']
  test('relay_' + name,
    executable('relay_' + name, 'test_' + name + '.c', dependencies: relay_test_dep),
    suite: 'relay',
    timeout: 600,
  )
endforeach

test('relay_seam',
  executable('relay_seam', 'test_seam.c', dependencies: [relay_test_dep, seam_dep]),
  suite: 'relay',
  timeout: 600,
)
