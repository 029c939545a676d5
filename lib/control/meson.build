cool_sources += files(
  'administration.c', 'connection.c', 'handle.c', 'listener.c', 'reply.c', 'request.c', 'server.c',
)
shared_headers += files('server.h')
