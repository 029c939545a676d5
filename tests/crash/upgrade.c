/*
 * upgrade check DIRECTORY: the first open for writing of the released sample store, with a full
 * disk, and with a kill and power cuts at each of its steps. Each time it must hold what it holds
 * when it is left alone, and tests/release checks what that is.
 */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/crc32c.h"
#include "disk.h"
#include "files.h"
#include "format/identity.h"
#include "trial.h"

#define CUTS_EACH_STEP 2U
#define SAMPLE_BOOT 2U /* the last in which the sample was written */
#define MOST_TOPICS 16U
#define MOST_COMMITS 64U

/* A message or a gap. */
struct entry {
    uint64_t offset;
    uint32_t partition;
    uint32_t sum;
    uint32_t gap_reason; /* 0 for a message */
};

struct topic {
    char name[WEIR_NAME_SIZE];
    struct entry *entries;
    size_t count;
};

struct holdings {
    struct topic topics[MOST_TOPICS];
    size_t topic_count;
    uint32_t commits_sum;
};

static struct weir_error error;
static struct holdings expected;

struct steps {
    struct disk *disk;
    struct disk **images; /* for each step: one for a kill, and then those for cuts */
    size_t count;
};

static void take_images(void *context, struct seam_call *call)
{
    struct steps *steps = context;
    if (!call->is_over || (call->kind & CALL_CHANGE) == 0) {
        return;
    }
    disk_follow(steps->disk, call);
    steps->images =
        trial_resize(steps->images, (steps->count + 1 + CUTS_EACH_STEP) * sizeof(struct disk *));
    for (uint32_t image = 0; image <= CUTS_EACH_STEP; image++) {
        steps->images[steps->count++] = disk_snapshot(steps->disk);
    }
}

static struct entry entry_of(const struct weir_message *message)
{
    const uint64_t numbers[] = {message->producer_id, message->sequence, message->count,
                                (uint64_t)message->timestamp_ns};
    uint32_t sum = weir_crc32c(0, numbers, sizeof numbers);
    sum = weir_crc32c(sum, message->key, message->key_size);
    sum = weir_crc32c(sum, message->headers, message->headers_size);
    sum = weir_crc32c(sum, message->value, message->value_size);
    return (struct entry){message->offset, message->partition, sum, message->reason};
}

static int compare_entries(const void *left_entry, const void *right_entry)
{
    const struct entry *left = left_entry;
    const struct entry *right = right_entry;
    if (left->partition != right->partition) {
        return left->partition < right->partition ? -1 : 1;
    }
    return (left->offset > right->offset) - (left->offset < right->offset);
}

static void read_topic(struct weir_bus *bus, struct topic *topic)
{
    const char *name = topic->name;
    struct weir_consumer *consumer = NULL;
    struct weir_message message;
    SUCCEED(weir_consumer_open(bus, &name, 1, NULL, &consumer, &error), &error);
    while (SUCCEED(weir_consumer_poll(consumer, &message, 1, sizeof message, 0, &error), &error)) {
        topic->entries = trial_resize(topic->entries, (topic->count + 1) * sizeof(struct entry));
        topic->entries[topic->count++] = entry_of(&message);
    }
    SUCCEED(weir_consumer_close(consumer, &error), &error);
    if (topic->count > 0) {
        qsort(topic->entries, topic->count, sizeof(struct entry), compare_entries);
    }
}

static uint32_t sum_commits(struct weir_balancer *balancer)
{
    static struct weir_group_info commits[MOST_COMMITS];
    const int count =
        SUCCEED(weir_group_list(balancer, commits, MOST_COMMITS, sizeof *commits, &error), &error);
    REQUIRE(count > 0 && count <= (int)MOST_COMMITS, "there are %d commits", count);
    uint32_t total = 0;
    for (const struct weir_group_info *commit = commits; commit < commits + count; commit++) {
        uint32_t sum = weir_crc32c(commit->partition, commit->group, strlen(commit->group));
        sum = weir_crc32c(sum, commit->topic, strlen(commit->topic));
        total += weir_crc32c(sum, &commit->committed_offset, sizeof commit->committed_offset);
    }
    return total;
}

/* Returns what the close returns. */
static int read_store(const char *directory, struct holdings *holdings)
{
    static struct weir_topic_info topics[MOST_TOPICS];
    const struct weir_bus_options options = {.size = sizeof options,
                                             .flags = WEIR_OPEN_EXISTING | WEIR_OPEN_THREADLESS};
    struct weir_bus *bus = NULL;
    SUCCEED(weir_bus_open(directory, &options, &bus, &error), &error);
    struct weir_balancer *balancer = weir_bus_balancer(bus);
    const int count =
        SUCCEED(weir_topic_list(balancer, topics, MOST_TOPICS, sizeof *topics, &error), &error);
    REQUIRE(count > 0 && count <= (int)MOST_TOPICS, "there are %d topics", count);
    *holdings =
        (struct holdings){.topic_count = (size_t)count, .commits_sum = sum_commits(balancer)};
    for (size_t at = 0; at < holdings->topic_count; at++) {
        memcpy(holdings->topics[at].name, topics[at].name, WEIR_NAME_SIZE);
        read_topic(bus, &holdings->topics[at]);
    }
    return weir_bus_close(bus, &error);
}

static void forget(const struct holdings *holdings)
{
    for (size_t at = 0; at < holdings->topic_count; at++) {
        free(holdings->topics[at].entries);
    }
}

/* These two have messages that are only in their rings. */
static bool is_in_rings(const struct topic *topic)
{
    return strcmp(topic->name, "pending") == 0 || strcmp(topic->name, "wrapped") == 0;
}

/* A cut may add gaps. Only behind those may messages be missing, or come at other offsets. */
static void require_same(const struct topic *found, const struct topic *whole, bool was_cut)
{
    const bool may_lose = was_cut && is_in_rings(whole);
    bool has_new_gap = false;
    bool has_lost = false;
    size_t next = 0;
    REQUIRE(strcmp(found->name, whole->name) == 0, "%s is missing", whole->name);
    for (const struct entry *entry = found->entries; entry < found->entries + found->count;
         entry++) {
        const bool is_next = next < whole->count && whole->entries[next].sum == entry->sum &&
                             compare_entries(&whole->entries[next], entry) == 0 &&
                             whole->entries[next].gap_reason == entry->gap_reason;
        if (!is_next && was_cut && entry->gap_reason == WEIR_GAP_UNCLEAN) {
            has_new_gap = true;
            continue;
        }
        for (; may_lose && next < whole->count && whole->entries[next].sum != entry->sum; next++) {
            has_lost = true;
        }
        REQUIRE(is_next || (may_lose && next < whole->count), "%s differs at entry %zu",
                whole->name, next);
        next++;
    }
    REQUIRE((next == whole->count && !has_lost) || (may_lose && has_new_gap),
            "%s has lost messages", whole->name);
}

enum history {
    WHOLE,
    CUT,
    DISK_FULL
};

/* On a full disk, what is in the rings stays there. */
static int check_store(const char *directory, enum history history)
{
    struct holdings found;
    const int code = read_store(directory, &found);
    REQUIRE(found.topic_count == expected.topic_count, "it has %zu topics", found.topic_count);
    REQUIRE(found.commits_sum == expected.commits_sum, "its commits differ");
    for (size_t at = 0; at < found.topic_count; at++) {
        if (history != DISK_FULL || !is_in_rings(&expected.topics[at])) {
            require_same(&found.topics[at], &expected.topics[at], history == CUT);
        }
    }
    forget(&found);
    return code;
}

/* These are the files by which release 1.0 refuses a store. */
static void require_format(const char *directory, uint32_t format)
{
    static const char *const patterns[] = {"*/catalog.?", "*/offsets.?", "*/identity*"};
    for (size_t at = 0; at < sizeof patterns / sizeof *patterns; at++) {
        const struct files files = files_find(directory, patterns[at]);
        REQUIRE(files.count >= 2, "%s matches too few files", patterns[at]);
        for (size_t file = 0; file < files.count; file++) {
            const struct contents contents = files_read(files.paths[file].text);
            REQUIRE(weir_load32(contents.bytes + 8) == format, "%s is not of format %u",
                    files.paths[file].text, format);
            free(contents.bytes);
        }
        free(files.paths);
    }
}

static void restore(struct disk *image)
{
    disk_restore(image);
    disk_free(image);
}

static void upgrade_on_a_full_disk(const char *directory)
{
    seam_break(CALL_WRITE | CALL_CREATE_DIRECTORY, NULL, ENOSPC);
    REQUIRE(check_store(directory, DISK_FULL) == WEIR_E_NO_SPACE, "the full disk went unnoticed");
    seam_mend();
    require_format(directory, 1);
    SUCCEED(check_store(directory, WHOLE), &error);
    require_format(directory, WEIR_FORMAT);
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 3 && strcmp(argv[1], "check") == 0, "usage: upgrade check DIRECTORY");
    const char *directory = argv[2];
    seam_set_boot_id(SAMPLE_BOOT);
    struct steps steps = {.disk = disk_watch(directory)};
    struct disk *original = disk_snapshot(steps.disk);
    struct dice dice = dice_stream(0);
    require_format(directory, 1);
    seam_watch(take_images, &steps);
    SUCCEED(read_store(directory, &expected), &error);
    seam_watch(NULL, NULL);
    disk_free(steps.disk);
    require_format(directory, WEIR_FORMAT);
    for (size_t at = 0; at < steps.count; at++) {
        const bool is_cut = at % (1 + CUTS_EACH_STEP) != 0;
        printf("step %zu, %s\n", at / (1 + CUTS_EACH_STEP), is_cut ? "cut" : "killed");
        fflush(stdout);
        if (is_cut) {
            disk_cut_power(steps.images[at], &dice);
        }
        restore(steps.images[at]);
        seam_set_boot_id(SAMPLE_BOOT + is_cut);
        SUCCEED(check_store(directory, is_cut ? CUT : WHOLE), &error);
    }
    free(steps.images);
    restore(original);
    seam_set_boot_id(SAMPLE_BOOT);
    upgrade_on_a_full_disk(directory);
    forget(&expected);
    return EXIT_SUCCESS;
}
