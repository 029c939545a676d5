# An archive, so that a test which uses only scratch.h and dice.h need not link the library.
support_library = static_library('support',
  'check.c', 'dice.c', 'fixture.c', 'process.c', 'scratch.c', 'traffic.c',
  include_directories: public_include,
  dependencies: cmocka,
)

support_dep = declare_dependency(
  link_with: support_library,
  include_directories: [include_directories('.'), public_include],
  dependencies: [cmocka, threads],
)

wrap_arguments = []
foreach name : [
  'advise', 'allocate', 'boot_id', 'clock_ns', 'fallocate', 'filesystem', 'free', 'futex_wait',
  'futex_wake', 'make_directory', 'map', 'open', 'pread', 'pwrite', 'rename',
  'start_thread', 'stat', 'sync_directory', 'sync_file', 'truncate', 'unlink',
]
  wrap_arguments += '-Wl,--wrap=weir_sys_' + name
endforeach

# The library, with its private headers, behind seam.h.
seam_dep = declare_dependency(
  link_whole: static_library('seam', 'seam.c',
    include_directories: private_include,
    dependencies: support_dep,
  ),
  link_args: wrap_arguments,
  include_directories: private_include,
  dependencies: [support_dep, weir_dep],
)
