# The ledger, its audit and the model of power cuts, which tests/crash shares.
model_include = include_directories('model')
model_sources = files('model/audit.c', 'model/catalog.c', 'model/commits.c', 'model/disk.c',
  'model/ledger.c', 'model/trial.c')

# The library again, with its checks, and with a scheduling point at each atomic. Warnings are left
# to the real build, since these would be of the macros.
simulated_library = static_library('weir_simulated', lib_sources,
  c_args: ['-w', '-fno-lto', '-DWEIR_CHECKS', '-include',
    meson.current_source_dir() / 'machine' / 'points.h'],
  include_directories: [public_include, private_include],
  override_options: ['b_lto=false'],
)

simulator_dep = declare_dependency(
  link_whole: static_library('simulator',
    seam_files, model_sources,
    'cast.c', 'life.c', 'opening.c', 'plan.c', 'runner.c', 'settling.c', 'world.c',
    'actors/administrators.c', 'actors/archivist.c', 'actors/brokers.c', 'actors/consumers.c',
    'actors/inspector.c', 'actors/keys.c', 'actors/letters.c', 'actors/member.c',
    'actors/operator.c', 'actors/outsider.c',
    'actors/pipeline.c', 'actors/probe.c', 'actors/producers.c', 'actors/relay.c',
    'actors/sender.c', 'actors/stages.c', 'actors/timekeeper.c', 'actors/trouble.c',
    'machine/descriptors.c', 'machine/faults.c', 'machine/locks.c', 'machine/machine.c',
    'machine/record.c', 'machine/release.c',
    'machine/scheduler.c', 'machine/sockets.c', 'machine/system.c', 'machine/usage.c',
    'machine/volumes.c',
    include_directories: [include_directories('actors', 'machine'), model_include, private_include],
    dependencies: support_dep,
  ),
  link_with: simulated_library,
  link_args: [seam_wraps, '-Wl,@' + meson.current_source_dir() / 'machine' / 'machine.wraps'],
  include_directories: [include_directories('machine'), model_include],
  dependencies: support_dep,
)

executable('simulate', 'simulate.c', dependencies: simulator_dep)

test_sim = executable('test_sim', 'test_sim.c', dependencies: simulator_dep)
test('sim/seeds', test_sim, suite: ['sim', 'external'], timeout: 1800)
test('sim/regressions', test_sim, args: 'regressions', suite: ['sim', 'external'], timeout: 1800)
