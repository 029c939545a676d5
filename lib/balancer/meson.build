cool_sources += files('balancer.c', 'broker_admin.c', 'clients.c', 'group_admin.c', 'keys.c', 'topic_admin.c')
shared_headers += files('balancer.h')
