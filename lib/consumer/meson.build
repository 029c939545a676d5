lib_sources += files(
  'commit.c', 'cursor.c', 'dead_letter.c', 'fold.c', 'look.c', 'message.c', 'open.c', 'outputs.c',
  'poison.c', 'poll.c', 'reader.c', 'source.c', 'state.c', 'tenure.c',
)
shared_headers += files('consumer.h', 'dead_letter.h')
