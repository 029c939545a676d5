#include "log/shelf.h"

#include <inttypes.h>
#include <stdio.h>

void weir_shelf_init(struct weir_shelf *shelf, struct weir_site *site, const char *topic,
                     uint64_t topic_id, uint32_t partitions)
{
    shelf->site = site;
    shelf->topic_id = topic_id;
    shelf->partitions = partitions;
    (void)snprintf(shelf->folder, sizeof shelf->folder, "%s.%04u.%016" PRIx64, topic, partitions,
                   topic_id);
    weir_account_init(&shelf->account, site);
}

void weir_shelf_follow_plan(struct weir_shelf *shelf, const struct weir_shelf_plan *plan)
{
    shelf->segment_bytes = plan->segment_bytes;
    shelf->segment_messages = plan->segment_messages;
    shelf->max_age_ns = plan->max_age_ns;
    shelf->is_resident = plan->is_resident;
}
