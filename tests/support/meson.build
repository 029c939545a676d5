# An archive, so that a test which uses only scratch.h and dice.h need not link the library.
support_library = static_library('support',
  'check.c', 'dice.c', 'fixture.c', 'scratch.c', 'traffic.c',
  include_directories: public_include,
  dependencies: cmocka,
)

support_dep = declare_dependency(
  link_with: support_library,
  include_directories: [include_directories('.'), public_include],
  dependencies: [cmocka, threads],
)
