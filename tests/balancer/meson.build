foreach name : ['assign', 'changes', 'churn', 'failover', 'group', 'placement', 'return', 'salvage', 'topic']
  test('balancer_' + name,
    executable('test_' + name, 'test_' + name + '.c', dependencies: seam_dep),
    suite: 'balancer',
    timeout: 600,
  )
endforeach
