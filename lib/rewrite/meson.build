lib_sources += files('lookup.c', 'pass.c', 'survey.c', 'tally.c')
cool_sources += files('job.c', 'key_list.c', 'rewriter.c')
shared_headers += files('key_list.h', 'lookup.h', 'rewriter.h')
