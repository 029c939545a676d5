project('weir', 'c',
  version: '1.1.0',
  meson_version: '>= 1.0.1',
  default_options: ['c_std=c11', 'warning_level=2', 'buildtype=debugoptimized'],
)

add_project_arguments('-D_GNU_SOURCE', '-D_FILE_OFFSET_BITS=64', language: 'c')
if get_option('checks')
  add_project_arguments('-DWEIR_CHECKS', language: 'c')
endif

threads = dependency('threads')
public_include = include_directories('include')

examples_option = get_option('examples').disable_auto_if(meson.is_subproject())
benchmarks_option = get_option('benchmarks').disable_auto_if(meson.is_subproject())
tests_option = get_option('tests').disable_auto_if(meson.is_subproject())

subdir('lib')

if examples_option.allowed() or benchmarks_option.allowed()
  subdir('examples/common')
  subdir('examples/alarm_storm')
endif
if examples_option.allowed()
  subdir('examples')
endif
if benchmarks_option.allowed()
  subdir('bench')
endif

if not meson.is_subproject()
  install_man('docs/man/weir.3',
    examples_option.allowed() ? ['docs/man/weirctl.1', 'docs/man/weir-uplink.1'] : [],
  )
endif

cmocka_library = dependency('cmocka', required: tests_option)
if cmocka_library.found()
  subdir('tests')
endif
