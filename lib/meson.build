private_include = include_directories('.')

# A folder may include only those above it here, and of their headers only the shared ones.
lib_sources = []
cool_sources = [] # that are on no hot path, or only wrap system calls
shared_headers = []
subdir('base')
subdir('os')
subdir('format')
subdir('work')
subdir('client')
subdir('broker')
subdir('ring')
subdir('log')
subdir('quota')
subdir('rewrite')
subdir('topic')
subdir('group')
subdir('store')
subdir('balancer')
subdir('producer')
subdir('consumer')
subdir('relay')
subdir('bus')
subdir('backup')
subdir('control')
subdir('host')

soversion = meson.project_version().split('.')[0]
public_header = files('../include/weir.h')
version_script = meson.current_source_dir() / 'weir.map'

is_instrumented = get_option('b_sanitize') != 'none' or get_option('fuzz')

# A section for each function lets the linker drop those that were inlined everywhere.
lib_arguments = ['-fno-semantic-interposition', '-ffunction-sections']
# Each access to an atomic is an explicit call, so that a load and a store cannot pose as one step.
lib_arguments += meson.get_compiler('c').get_supported_arguments('-Watomic-implicit-seq-cst')

# Both libraries are made of these objects. Link-time optimization would tie the archive to one
# compiler, and would hide from the linker's --wrap the calls that the tests replace.
# Cool code is built for size, which the footprint of the library needs.
cool_objects = static_library('weir_cool', cool_sources,
  c_args: [lib_arguments, '-fno-lto', get_option('optimization') in ['2', '3'] ? ['-Os'] : []],
  include_directories: [public_include, private_include],
  dependencies: threads,
  pic: true,
  override_options: ['b_lto=false'],
  build_by_default: false,
).extract_all_objects(recursive: false)

libweir = static_library('weir', lib_sources,
  objects: cool_objects,
  c_args: [lib_arguments, '-fno-lto'],
  include_directories: [public_include, private_include],
  dependencies: threads,
  pic: true,
  override_options: ['b_lto=false'],
  install: not meson.is_subproject(),
)

lib_sources += cool_sources

weir_dep = declare_dependency(
  link_with: libweir,
  include_directories: public_include,
  dependencies: threads,
)
meson.override_dependency('weir', weir_dep)

run_target('amalgamation',
  command: [
    files('amalgamate.py'), meson.current_build_dir() / '..' / 'amalgamation', public_header,
    lib_sources,
  ],
)

# A parent project links the archive into its own programs, and installs nothing of weir's.
if meson.is_subproject()
  subdir_done()
endif

# clang leaves the symbols of a sanitizer's runtime for the program to supply.
libweir_shared = shared_library('weir',
  link_whole: libweir,
  dependencies: threads,
  link_args: ['-Wl,--version-script=' + version_script, '-Wl,--gc-sections'],
  link_depends: version_script,
  override_options: is_instrumented ? ['b_lundef=false'] : [],
  version: meson.project_version(),
  soversion: soversion,
  install: true,
)

install_headers(public_header)

import('pkgconfig').generate(
  name: 'weir',
  description: 'A persistent message bus inside one process',
  libraries: ['-L${libdir}', '-lweir'],
  libraries_private: '-pthread',
)

foreach name : ['weir-config.cmake', 'weir-config-version.cmake']
  configure_file(
    input: name + '.in',
    output: name,
    configuration: {
      'version': meson.project_version(),
      'soversion': soversion,
      'libdir': get_option('prefix') / get_option('libdir'),
      'includedir': get_option('prefix') / get_option('includedir'),
    },
    install_dir: get_option('libdir') / 'cmake' / 'weir',
  )
endforeach
