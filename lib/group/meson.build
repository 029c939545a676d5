lib_sources += files('commit.c', 'member.c')
cool_sources += files('assign.c', 'cursors.c', 'group.c', 'rebalance.c')
shared_headers += files('cursors.h', 'group.h', 'member.h')
