crash_wraps = ['-Wl,--wrap=weir_stamper_is_possible']
foreach call : [
  'allocate', 'free', 'open', 'close', 'pread', 'pwrite', 'read_directory', 'stat', 'fallocate',
  'truncate', 'sync_file', 'sync_directory', 'make_directory', 'rename', 'unlink', 'lock',
  'filesystem', 'map', 'unmap', 'advise', 'eventfd', 'start_thread', 'futex_wait', 'clock_ns',
  'boot_id', 'random',
]
  crash_wraps += '-Wl,--wrap=weir_sys_' + call
endforeach

crash_dep = declare_dependency(
  link_whole: static_library('crash',
    'audit.c', 'disk.c', 'files.c', 'host.c', 'image.c', 'ledger.c', 'seam.c', 'trial.c',
    include_directories: private_include,
    dependencies: support_dep,
  ),
  link_args: crash_wraps,
  include_directories: [include_directories('.'), private_include],
  dependencies: [support_dep, weir_dep, meson.get_compiler('c').find_library('rt', required: false)],
)

foreach name : ['damage', 'disks', 'kills', 'moves', 'power_cuts', 'sweep']
  test('crash/' + name, executable('test_' + name, 'test_' + name + '.c', dependencies: crash_dep),
    suite: 'crash',
    timeout: 3600,
  )
endforeach

on_filesystem = executable('on_filesystem', 'on_filesystem.c', dependencies: crash_dep)
foreach kind : ['ext3', 'ext4', 'xfs', 'btrfs', 'tmpfs']
  test('crash/' + kind, find_program('filesystems'),
    args: [on_filesystem, kind],
    suite: ['crash', 'external'],
    timeout: 1800,
  )
endforeach
