foreach name : ['trace', 'checks', 'sizing']
  test('alarm_storm/' + name,
    executable('test_' + name, 'test_' + name + '.c',
      dependencies: [alarm_parts_dep, support_dep, weir_dep],
    ),
    timeout: 120,
  )
endforeach

test('alarm_storm/rehearsals', find_program('test_rehearsals.sh'),
  args: alarm_storm,
  timeout: 300,
)

test('alarm_storm/floods', find_program('test_floods.sh'),
  args: alarm_storm,
  timeout: 300,
)

test('alarm_storm/columns', find_program('test_columns.sh'),
  args: alarm_storm,
  timeout: 300,
)

test('alarm_storm/real_traces', find_program('test_real_traces.sh'),
  args: [alarm_storm, meson.project_source_root() / '../shared/data'],
  timeout: 300,
)

foreach name, program : small_examples
  test('examples/' + name, find_program('test_small_example.sh'),
    args: [program, name],
    timeout: 300,
  )
endforeach

fuzz_targets += {'trace': {
  'sources': files('fuzz_trace.c') + alarm_trace_sources + alarm_check_sources,
  'dependencies': [example_common_dep],
  'include_directories': [alarm_storm_include],
}}
