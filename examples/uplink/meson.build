uplink_include = include_directories('.')
nats_reader_sources = files('nats_reader.c')

uplink_sinks_dep = declare_dependency(
  link_with: static_library('uplink_sinks',
    'address.c',
    'child.c',
    'command_sink.c',
    'isolation.c',
    'nats_judge.c',
    'nats_link.c',
    'nats_sink.c',
    'nats_writer.c',
    'pipeline.c',
    'sink.c',
    'stream.c',
    'tap.c',
    'worker.c',
    nats_reader_sources,
    dependencies: [weir_dep, example_common_dep],
  ),
  include_directories: uplink_include,
  dependencies: [weir_dep, example_common_dep],
)

uplink = executable('uplink', 'arguments.c', 'main.c', dependencies: uplink_sinks_dep)
