owner = executable('owner', 'owner.c', dependencies: weir_dep)
weirctl_environment = {'WEIRCTL': weirctl.full_path(), 'OWNER': owner.full_path()}

weirctl_test_dep = declare_dependency(
  link_with: static_library('weirctl_test', 'child.c', weirctl_format_sources,
    include_directories: weirctl_include,
    dependencies: [support_dep, example_common_dep],
  ),
  include_directories: weirctl_include,
  dependencies: [support_dep, example_common_dep, weir_dep],
)

foreach name : ['units', 'record', 'stopping', 'live', 'requeue']
  test('weirctl/' + name,
    executable('test_' + name, 'test_' + name + '.c', dependencies: weirctl_test_dep),
    env: weirctl_environment,
    depends: weirctl,
    timeout: 600,
  )
endforeach

foreach name, suite : {
  'messages': [],
  'administration': [],
  'keys': [],
  'bounds': [],
  'once': [],
  'owner': [],
  'backup': [],
  'read_only_mount': 'external',
  'operations_page': 'external',
  'slow_reader': 'external',
}
  test('weirctl/' + name, find_program('test_' + name + '.sh'),
    env: weirctl_environment,
    depends: [weirctl, owner],
    suite: suite,
    timeout: 600,
  )
endforeach

test('weirctl/uplink', find_program('test_uplink.sh'),
  env: weirctl_environment + {'UPLINK': uplink.full_path()},
  depends: [weirctl, uplink],
  timeout: 600,
)

fuzz_targets += {
  'json_lines': {
    'sources': files('fuzz_json_lines.c') + weirctl_format_sources,
    'dependencies': [example_common_dep],
    'include_directories': [public_include, weirctl_include],
  },
}
