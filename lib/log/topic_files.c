#include "log/topic_files.h"

#include <inttypes.h>
#include <stdio.h>

void weir_topic_files_init(struct weir_topic_files *topic_files, struct weir_storage *storage,
                           const char *topic, uint64_t topic_id, uint32_t partitions)
{
    topic_files->storage = storage;
    topic_files->topic_id = topic_id;
    topic_files->partitions = partitions;
    (void)snprintf(topic_files->directory_name, sizeof topic_files->directory_name,
                   "%s.%04u.%016" PRIx64, topic, partitions, topic_id);
    weir_account_init(&topic_files->account, storage);
}

void weir_topic_files_follow_plan(struct weir_topic_files *topic_files,
                                  const struct weir_segment_plan *plan)
{
    atomic_store(&topic_files->segment_bytes, plan->segment_bytes);
    atomic_store(&topic_files->segment_messages, plan->segment_messages);
    atomic_store(&topic_files->max_age_ns, plan->max_age_ns);
    atomic_store(&topic_files->is_resident, plan->is_resident);
}
