project('weir', 'c',
  version: '1.0.0',
  meson_version: '>= 1.0.1',
  default_options: ['c_std=c11', 'warning_level=2', 'buildtype=debugoptimized'],
)

add_project_arguments('-D_GNU_SOURCE', '-D_FILE_OFFSET_BITS=64', language: 'c')

threads = dependency('threads')
public_include = include_directories('include')

subdir('lib')
subdir('examples')
subdir('bench')
subdir('tests')
