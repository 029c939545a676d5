# An archive, so that a test which uses only scratch.h and dice.h need not link the library.
support_library = static_library('support',
  'check.c', 'dice.c', 'fixture.c', 'process.c', 'scratch.c', 'traffic.c', 'wire.c',
  include_directories: public_include,
  dependencies: cmocka,
)

support_dep = declare_dependency(
  link_with: support_library,
  include_directories: [include_directories('.'), public_include],
  dependencies: [cmocka, threads],
)

# All of the seam but its clocks, threads and waits, for which the simulator has its own.
seam_files = files('seam.c', 'seam_files.c')
seam_wraps = '-Wl,@' + meson.current_source_dir() / 'seam.wraps'

# The library, with its private headers, behind seam.h.
seam_dep = declare_dependency(
  link_with: static_library('seam_fixture', 'gate.c', 'seam_fixture.c', dependencies: support_dep),
  link_whole: static_library('seam', seam_files, 'seam_time.c',
    include_directories: [public_include, private_include],
  ),
  link_args: seam_wraps,
  include_directories: private_include,
  dependencies: [support_dep, weir_dep],
)
