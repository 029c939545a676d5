example_common_dep = declare_dependency(
  link_with: static_library('example_common', 'units.c', 'utf8.c'),
  include_directories: include_directories('.'),
)
