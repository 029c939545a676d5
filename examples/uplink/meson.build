uplink_include = include_directories('.')
nats_reader_sources = files('nats_reader.c')
mqtt_format_sources = files('mqtt_message.c', 'mqtt_reader.c', 'mqtt_topic.c', 'mqtt_writer.c', 'sink.c')

uplink_sinks_dep = declare_dependency(
  link_with: static_library('uplink_sinks',
    'address.c',
    'child.c',
    'command_sink.c',
    'intake.c',
    'isolation.c',
    'mqtt_link.c',
    'mqtt_sink.c',
    'mqtt_source.c',
    'nats_judge.c',
    'nats_link.c',
    'nats_sink.c',
    'nats_writer.c',
    'pipeline.c',
    'stream.c',
    'tap.c',
    'worker.c',
    mqtt_format_sources,
    nats_reader_sources,
    dependencies: [weir_dep, example_common_dep],
  ),
  include_directories: uplink_include,
  dependencies: [weir_dep, example_common_dep],
)

uplink = executable('uplink', 'arguments.c', 'bridge_arguments.c', 'main.c',
  dependencies: uplink_sinks_dep,
)

# Among all of a system's programs, it goes by a name that says whose it is.
weir_uplink = executable('weir-uplink',
  objects: uplink.extract_all_objects(recursive: false),
  dependencies: uplink_sinks_dep,
  install: not meson.is_subproject(),
)
if not meson.is_subproject()
  install_data('weir-uplink.service', install_dir: get_option('datadir') / 'doc/weir')
endif
