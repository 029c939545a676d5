foreach name : ['catalog', 'index', 'offsets', 'ring', 'segment']
  fuzz_targets += {name: {
    'sources': files('fuzz_' + name + '.c', 'records.c', 'specimen.c'),
    'dependencies': [crash_dep],
  }}
endforeach

# These need no disk.
foreach name : ['inflate', 'pack', 'request', 'scan']
  fuzz_targets += {name: {
    'sources': files('fuzz_' + name + '.c', 'records.c'),
    'dependencies': [seam_dep],
  }}
endforeach

if not get_option('fuzz')
  subdir_done()
endif

fuzzers = []
foreach name, target : fuzz_targets
  fuzzers += executable('fuzz_' + name, target['sources'],
    dependencies: target.get('dependencies', []),
    include_directories: [target.get('include_directories', []), include_directories('../support')],
    link_args: '-fsanitize=fuzzer',
  )
endforeach
alias_target('fuzzers', fuzzers)

configure_file(output: 'names', command: ['echo', fuzz_targets.keys()], capture: true)
