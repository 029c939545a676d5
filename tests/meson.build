cmocka = declare_dependency(
  dependencies: cmocka_library,
  include_directories: include_directories('analyzer', is_system: true),
)
fuzz_targets = {}

# The suite 'external' is slow or drives other programs: `meson test --setup all` includes it.
add_test_setup('quick', exclude_suites: 'external', is_default: not meson.is_subproject())
add_test_setup('all')

subdir('support')

# These mirror lib/. FOLDER/test_NAME.c is the test FOLDER/NAME.
library_tests = {
  'base': ['bitset', 'checksums', 'conventions', 'siphash'],
  'os': ['mutex', 'wake'],
  'format': ['index', 'pack', 'record'],
  'broker': ['failover', 'return'],
  'ring': ['ring'],
  'log': ['ids', 'loss', 'sync', 'verify'],
  'quota': ['accounting', 'age', 'retention', 'space', 'spares'],
  'rewrite': ['compression', 'fair', 'keep'],
  'topic': ['appends', 'placement'],
  'group': ['assign', 'churn', 'group', 'members', 'reset'],
  'store': ['id_file', 'open', 'ring_recovery'],
  'balancer': ['changes', 'topic'],
  'producer': ['back_pressure', 'publish', 'receipt', 'serialize'],
  'consumer': ['back_off', 'commit', 'deadline', 'fold', 'poison', 'poll', 'seek', 'stage', 'wait'],
  'relay': ['commands', 'delivery', 'faults', 'flow', 'lifecycle', 'stress'],
  'bus': ['budget', 'exposition', 'guest', 'metrics', 'model', 'resources', 'scale', 'silence', 'stalls',
    'stats', 'stress'],
  'backup': ['backup', 'storm'],
  'control': ['calls', 'clients', 'socket'],
}
foreach folder, names : library_tests
  foreach name : names
    sources = [folder / 'test_' + name + '.c']
    if folder == 'relay'
      sources += 'relay/recorder.c'
    elif folder in ['rewrite', 'backup']
      sources += 'rewrite/devices.c'
    elif folder == 'control'
      sources += 'control/caller.c'
    endif
    test(folder / name, executable(folder + '_' + name, sources, dependencies: seam_dep),
      suite: folder,
      timeout: 600,
    )
  endforeach
endforeach

subdir('format')
subdir('sim')
subdir('crash')
subdir('release')
subdir('release/1.1')
if examples_option.allowed()
  subdir('weirctl')
  subdir('alarm_storm')
  subdir('uplink')
  subdir('pipeline')
endif
subdir('fuzz')
