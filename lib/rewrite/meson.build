lib_sources += files('job.c', 'key_list.c', 'lookup.c', 'pass.c', 'rewriter.c', 'survey.c', 'tally.c')
shared_headers += files('key_list.h', 'lookup.h', 'rewriter.h')
