crash_dep = declare_dependency(
  link_whole: static_library('crash',
    model_sources, 'files.c', 'host.c', 'image.c',
    include_directories: [private_include, model_include],
    dependencies: support_dep,
  ),
  include_directories: [include_directories('.'), model_include],
  dependencies: [seam_dep, meson.get_compiler('c').find_library('rt', required: false)],
)

foreach name : ['damage', 'disks', 'kills',  'sweep']
  test('crash/' + name, executable('test_' + name, 'test_' + name + '.c', dependencies: crash_dep),
    suite: 'crash',
    timeout: 3600,
  )
endforeach

test('crash/upgrade', find_program('../release/test_stores.sh'),
  args: [executable('upgrade', 'upgrade.c', dependencies: crash_dep), files('../release/store-1.0.tar.gz')],
  suite: 'crash',
  timeout: 600,
)

on_filesystem = executable('on_filesystem', 'on_filesystem.c', dependencies: crash_dep)
foreach kind : ['ext3', 'ext4', 'xfs', 'btrfs', 'tmpfs']
  test('crash/' + kind, find_program('filesystems'),
    args: [on_filesystem, kind],
    suite: ['crash', 'external'],
    timeout: 1800,
  )
endforeach
