cmocka = declare_dependency(
  dependencies: cmocka_library,
  include_directories: include_directories('analyzer', is_system: true),
)
fuzz_targets = {}

# The suite 'external' is slow or drives other programs: `meson test --setup all` includes it.
add_test_setup('quick', exclude_suites: 'external', is_default: not meson.is_subproject())
add_test_setup('all')

subdir('support')
subdir('base')
subdir('os')
subdir('ring')
subdir('log')
subdir('broker')
subdir('balancer')
subdir('producer')
subdir('consumer')
subdir('relay')
subdir('bus')
subdir('metrics')
subdir('crash')
subdir('release')
if examples_option.allowed()
  subdir('weirctl')
  subdir('alarm_storm')
  subdir('uplink')
endif
subdir('fuzz')
