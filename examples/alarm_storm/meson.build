# Apart from the rest, so that the tests, the fuzzer and the benchmarks can use them.
alarm_trace_sources = files('columns.c', 'csv.c', 'failure.c', 'header.c', 'seconds.c', 'trace.c',
  'trace_file.c')
alarm_check_sources = files('alarm.c', 'source.c', 'tally.c', 'timeline.c')
alarm_storm_include = include_directories('.')

alarm_parts_dep = declare_dependency(
  link_with: static_library('alarm_parts', alarm_trace_sources, alarm_check_sources,
    dependencies: example_common_dep,
  ),
  include_directories: alarm_storm_include,
  dependencies: example_common_dep,
)

if examples_option.allowed()
  alarm_storm = executable('alarm_storm',
    'group.c', 'main.c', 'options.c', 'publisher.c', 'rehearsal.c', 'report.c', 'run.c',
    'store.c', 'summary.c',
    dependencies: [weir_dep, alarm_parts_dep, threads],
  )
endif
