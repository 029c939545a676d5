lib_sources += files(
  'cursor.c', 'dead_letter.c', 'fold.c', 'lane.c', 'message.c', 'open.c', 'poison.c', 'poll.c',
  'state.c', 'tenure.c',
)
