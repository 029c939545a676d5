lib_sources += files(
  'bulletin.c', 'drain.c', 'feed.c', 'flush.c', 'linger.c', 'replay.c', 'replica.c', 'topic.c',
)
