lib_sources += files(
  'consumer.c', 'cursor.c', 'dead_letter.c', 'fold.c', 'lane.c', 'message.c', 'poison.c', 'poll.c',
  'tenure.c',
)
