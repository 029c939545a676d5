foreach name : ['age', 'assign', 'churn', 'failover', 'group', 'placement', 'retention', 'topic']
  test('balancer_' + name,
    executable('test_' + name, 'test_' + name + '.c', dependencies: seam_dep),
    suite: 'balancer',
    timeout: 600,
  )
endforeach
