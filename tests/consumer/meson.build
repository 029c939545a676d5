foreach name : ['commit', 'fold', 'poison', 'poll', 'seek', 'wait']
  test('consumer_' + name,
    executable('test_' + name, 'test_' + name + '.c', dependencies: seam_dep),
    suite: 'consumer',
    timeout: 600,
  )
endforeach
