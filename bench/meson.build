bench_compiler = meson.get_compiler('c')
bench_arguments = [
  '-DBENCH_BUILD="@0@ @1@, @2@"'.format(
    bench_compiler.get_id(), bench_compiler.version(), get_option('buildtype')),
]

bench_weir_dep = weir_dep
if get_option('against') != ''
  bench_weir_dep = declare_dependency(
    compile_args: '-I' + get_option('against') / 'source/include',
    link_args: get_option('against') / 'libweir.a',
    dependencies: threads,
  )
  bench_arguments += '-DBENCH_REVISION="@0@"'.format(import('fs').name(get_option('against')))
endif
bench_dependencies = [bench_weir_dep, alarm_parts_dep, example_common_dep]

bench_sources = files(
  'cases/alarms.c',
  'cases/backlog.c',
  'cases/capacity.c',
  'cases/crowd.c',
  'cases/durable.c',
  'cases/fair.c',
  'cases/iot_buffer.c',
  'cases/kafka_model.c',
  'cases/key_memory.c',
  'cases/lookup.c',
  'cases/members.c',
  'cases/once.c',
  'cases/open.c',
  'cases/paced.c',
  'cases/replay.c',
  'cases/rounds.c',
  'cases/storm.c',
  'cases/sweeps.c',
  'cases/throughput.c',
  'cases/wear.c',
  'harness/against.c',
  'harness/flow.c',
  'harness/sheet.c',
  'harness/support.c',
  'harness/trial.c',
  'model/cluster.c',
  'model/network.c',
  'options.c',
  'output/page.c',
  'output/plot.c',
  'output/table.c',
  'systems/bus.c',
  'systems/json.c',
  'systems/mutex.c',
  'systems/pwrite.c',
  'systems/systems.c',
)

if get_option('peers')
  bench_arguments += '-DBENCH_PEERS'
  bench_sources += files('systems/ck_ring.c', 'systems/lmdb.c', 'systems/zeromq.c')
  bench_dependencies += [dependency('ck'), dependency('libzmq'), dependency('lmdb')]
endif

bench_library = static_library('bench', bench_sources,
  c_args: bench_arguments,
  dependencies: bench_dependencies,
)

weir_bench = executable('weir-bench', 'main.c',
  link_with: bench_library,
  dependencies: bench_dependencies,
)

test('bench/cases', weir_bench,
  args: [
    '--brief',
    '--directory', meson.current_build_dir(),
    '--trace', files('test_trace.csv'),
  ] + (get_option('peers') ? ['--peers'] : []),
  suite: 'bench',
  timeout: 600,
)

test('bench/against', find_program('test_against.sh'),
  args: [
    weir_bench,
    executable('weir-bench-self', 'main.c', 'harness/against.c',
      c_args: '-DBENCH_REVISION="self"',
      link_with: bench_library,
      dependencies: bench_dependencies,
    ),
    meson.current_build_dir(),
  ],
  suite: ['bench', 'external'],
  timeout: 600,
)

test('bench/harness',
  executable('test_harness', 'test_harness.c',
    link_with: bench_library,
    dependencies: bench_dependencies,
  ),
  args: meson.current_build_dir(),
  suite: 'bench',
  timeout: 600,
)
