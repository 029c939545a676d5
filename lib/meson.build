private_include = include_directories('.')

lib_sources = []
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

libweir = static_library('weir', lib_sources,
  include_directories: [public_include, private_include],
  dependencies: threads,
)

weir_dep = declare_dependency(
  link_with: libweir,
  include_directories: public_include,
  dependencies: threads,
)
