uplink_test_dep = declare_dependency(
  link_with: static_library('uplink_support', 'cluster.c', 'payloads.c', 'peer.c',
    dependencies: [support_dep, uplink_sinks_dep],
  ),
  compile_args: [
    '-DUPLINK="@0@"'.format(uplink.full_path()),
    '-DUPLINK_PAGE="@0@"'.format(meson.project_source_root() / 'docs/uplink.md'),
  ],
  dependencies: [support_dep, uplink_sinks_dep],
)

foreach name, suites : {
  'command_sink': ['uplink'],
  'isolation': ['uplink'],
  'mqtt_protocol': ['uplink'],
  'mqtt_sink': ['uplink'],
  'mqtt_source': ['uplink'],
  'nats_protocol': ['uplink'],
  'nats_sink': ['uplink'],
  'program': ['uplink'],
  'kafka': ['uplink', 'external'],
  'jetstream': ['uplink', 'external'],
}
  test('uplink/' + name,
    executable('test_' + name, 'test_' + name + '.c', dependencies: uplink_test_dep),
    depends: uplink,
    suite: suites,
    timeout: 1800,
  )
endforeach

test('uplink/mosquitto', find_program('test_mosquitto.sh'),
  env: {'WEIRCTL': weirctl.full_path(), 'UPLINK': weir_uplink.full_path()},
  depends: [weirctl, weir_uplink],
  suite: ['uplink', 'external'],
  timeout: 1800,
)

fuzz_targets += {'mqtt_reader': {
  'sources': [files('fuzz_mqtt_reader.c'), mqtt_format_sources],
  'dependencies': [weir_dep, example_common_dep],
  'include_directories': uplink_include,
}}

fuzz_targets += {'nats_reader': {
  'sources': [files('fuzz_nats_reader.c'), nats_reader_sources],
  'dependencies': [],
  'include_directories': [uplink_include, public_include],
}}
