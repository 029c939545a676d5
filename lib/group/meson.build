lib_sources += files('assign.c', 'commit.c', 'cursors.c', 'group.c', 'member.c', 'rebalance.c')
shared_headers += files('cursors.h', 'group.h', 'member.h')
