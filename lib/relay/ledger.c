#include "relay/ledger.h"

#include <string.h>

#include "os/sys.h"

/* One partition's parcels, oldest first. */
struct weir_track {
    struct weir_parcel *first;
    struct weir_parcel *last;
    struct weir_track *next_movable;
    bool is_movable;
};

/* On demand, since a topic may be deleted and made again with more partitions. */
static bool widen_tracks(struct weir_relay_lane *lane, uint32_t partition)
{
    const size_t count = weir_parcel_buckets(partition + 1);
    struct weir_track **tracks = weir_sys_allocate(count * sizeof(struct weir_track *));

    if (tracks == NULL) {
        return false;
    }
    for (uint32_t index = 0; index < lane->track_count; index++) {
        tracks[index] = lane->tracks[index];
    }
    weir_sys_free(lane->tracks);
    lane->tracks = tracks;
    lane->track_count = (uint32_t)count;
    return true;
}

static struct weir_track *track_of(struct weir_relay_lane *lane, uint32_t partition)
{
    if (partition >= lane->track_count && !widen_tracks(lane, partition)) {
        return NULL;
    }
    if (lane->tracks[partition] == NULL) {
        lane->tracks[partition] = weir_sys_allocate(sizeof(struct weir_track));
    }
    return lane->tracks[partition];
}

/* Keeps NULL apart from empty, as a key needs. */
static const void *copy_view(unsigned char **room, const void *view, size_t size)
{
    unsigned char *copy = *room;

    if (view == NULL) {
        return NULL;
    }
    memcpy(copy, view, size);
    *room += size;
    return copy;
}

static struct weir_parcel *copy_message(struct weir_relay_lane *lane,
                                        const struct weir_message *message)
{
    struct weir_parcel *parcel =
        weir_sys_allocate(sizeof *parcel + (size_t)weir_parcel_bytes(message));

    if (parcel == NULL) {
        return NULL;
    }
    unsigned char *room = parcel->bytes;

    parcel->lane = lane;
    parcel->message = *message;
    parcel->message.topic = lane->topic;
    parcel->message.attempts = 0;
    parcel->message.value = copy_view(&room, message->value, message->value_size);
    parcel->message.key = copy_view(&room, message->key, message->key_size);
    parcel->message.headers = copy_view(&room, message->headers, message->headers_size);
    return parcel;
}

struct weir_parcel *weir_ledger_record(struct weir_ledger *ledger, struct weir_relay_lane *lane,
                                       const struct weir_message *message)
{
    struct weir_track *track = track_of(lane, message->partition);
    struct weir_parcel *parcel = track != NULL ? copy_message(lane, message) : NULL;

    if (parcel == NULL) {
        return NULL;
    }
    parcel->node.rank = ledger->arrivals++;
    parcel->track = track;
    if (track->first == NULL) {
        track->first = parcel;
    } else {
        track->last->next_in_track = parcel;
    }
    track->last = parcel;
    return parcel;
}

void weir_ledger_admit(struct weir_ledger *ledger, const struct weir_parcel *parcel)
{
    ledger->messages++;
    ledger->bytes += weir_parcel_bytes(&parcel->message);
}

void weir_ledger_settle(struct weir_ledger *ledger, struct weir_parcel *parcel)
{
    struct weir_track *track = parcel->track;

    parcel->is_settled = true;
    if (track->first == parcel && !track->is_movable) {
        track->is_movable = true;
        track->next_movable = ledger->movable;
        ledger->movable = track;
    }
}

static void free_first(struct weir_track *track)
{
    struct weir_parcel *parcel = track->first;

    track->first = parcel->next_in_track;
    weir_sys_free(parcel->reason);
    weir_sys_free(parcel);
}

static int commit_track(const struct weir_track *track, struct weir_consumer *consumer,
                        struct weir_error *error)
{
    const struct weir_parcel *through = track->first;

    while (through->next_in_track != NULL && through->next_in_track->is_settled) {
        through = through->next_in_track;
    }
    if (through->is_orphan) {
        return WEIR_OK;
    }
    const int result = weir_consumer_commit_through(consumer, &through->message, error);

    /* The partition is gone, and the next poll will say so. */
    return result == WEIR_E_FENCED || result == WEIR_E_NOT_FOUND ? WEIR_OK : result;
}

int weir_ledger_commit(struct weir_ledger *ledger, struct weir_consumer *consumer,
                       struct weir_error *error)
{
    while (ledger->movable != NULL) {
        struct weir_track *track = ledger->movable;
        const int result = commit_track(track, consumer, error);

        if (result < 0) {
            return result;
        }
        while (track->first != NULL && track->first->is_settled) {
            ledger->messages--;
            ledger->bytes -= weir_parcel_bytes(&track->first->message);
            free_first(track);
        }
        track->is_movable = false;
        ledger->movable = track->next_movable;
    }
    return WEIR_OK;
}

void weir_ledger_disown(struct weir_relay_lane *lane, uint32_t partition)
{
    if (partition >= lane->track_count || lane->tracks[partition] == NULL) {
        return;
    }
    for (struct weir_parcel *parcel = lane->tracks[partition]->first; parcel != NULL;
         parcel = parcel->next_in_track) {
        parcel->is_orphan = true;
    }
}

void weir_ledger_discard(struct weir_relay_lane *lane)
{
    for (uint32_t partition = 0; partition < lane->track_count; partition++) {
        struct weir_track *track = lane->tracks[partition];

        while (track != NULL && track->first != NULL) {
            free_first(track);
        }
        weir_sys_free(track);
    }
    weir_sys_free(lane->tracks);
}
