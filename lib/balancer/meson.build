lib_sources += files(
  'assign.c', 'balancer.c', 'broker_admin.c', 'bulletin.c', 'catalog.c', 'census.c', 'checkpoint.c',
  'codec.c', 'commit.c', 'cursors.c', 'document.c', 'feed.c', 'folder.c', 'group.c', 'group_admin.c',
  'member.c', 'offsets.c', 'recover.c', 'replica.c', 'ring_folder.c', 'roster.c', 'salvage.c',
  'store.c', 'topic.c', 'topic_admin.c',
)
