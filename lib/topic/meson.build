lib_sources += files('bulletin.c', 'drain.c', 'feed.c', 'flush.c', 'replica.c', 'topic.c')
