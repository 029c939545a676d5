# What the larger examples and the benchmarks share. None of it uses weir.
example_common_dep = declare_dependency(
  link_with: static_library('example_common',
    'axis.c', 'base64.c', 'buffer.c', 'chart.c', 'cli.c', 'histogram.c', 'text.c', 'tree.c',
    'units.c', 'utf8.c',
    # For timegm beyond 2038 on 32-bit systems. No time_t passes in or out of this library.
    c_args: '-D_TIME_BITS=64',
  ),
  include_directories: include_directories('.'),
  dependencies: meson.get_compiler('c').find_library('m', required: false),
)
