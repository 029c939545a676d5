lib_sources += files(
  'commit.c', 'cursor.c', 'fold.c', 'look.c', 'message.c', 'outputs.c', 'poll.c', 'reader.c',
  'source.c', 'state.c',
)
cool_sources += files('dead_letter.c', 'open.c', 'poison.c', 'tenure.c')
shared_headers += files('consumer.h', 'dead_letter.h')
