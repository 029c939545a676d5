subdir('weirctl')
subdir('uplink')

small_examples = {}
foreach name : ['hello', 'worker_pool', 'epoll_service', 'device_shadow']
  small_examples += {name: executable(name, name + '.c', dependencies: [weir_dep, threads])}
endforeach

pipeline = executable('pipeline', 'pipeline.c', dependencies: weir_dep)
