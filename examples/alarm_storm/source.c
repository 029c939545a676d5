#include "source.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define FACILITIES 4
#define KINDS 4
#define STORM_PHASE 1
/* One device in this many stands in the flooded district, which raises half of the storm. */
#define DISTRICT_SHARE 50

/* A storm sets off the first kind. */
static const struct {
    const char *prefix;
    const char *name;
    const char *kinds[KINDS];
} facilities[FACILITIES] = {
    {"manhole",
     "manhole_cover",
     {"water_level_high", "cover_tilted", "gas_detected", "battery_low"}},
    {"fibre", "fibre_cabinet", {"signal_lost", "door_opened", "humidity_high", "battery_low"}},
    {"cabinet", "outdoor_cabinet", {"mains_failed", "door_opened", "overheated", "smoke_detected"}},
    {"lock", "electronic_lock", {"vibration", "forced_open", "wrong_key", "battery_low"}},
};

bool source_from_fleet(struct source *source, const struct fleet *fleet, struct failure *failure)
{
    static const int64_t tenths[FLEET_PHASES + 1] = {0, 3, 6, 10};
    *source = (struct source){.devices = (uint32_t)fleet->devices};
    source->keys = source->devices * KINDS;
    uint64_t count = 0;
    for (size_t index = 0; index < FLEET_PHASES; index++) {
        struct phase *phase = &source->phases[index];
        phase->start_ns = fleet->duration_ns / 10 * tenths[index];
        phase->rate = index == STORM_PHASE ? fleet->storm_rate : fleet->calm_rate;
        const int64_t length_ns = fleet->duration_ns / 10 * tenths[index + 1] - phase->start_ns;
        phase->count = (uint64_t)((double)length_ns * (double)phase->rate / 1e9);
        count += phase->count;
    }
    if (count == 0 || count >= UINT32_MAX) {
        return failure_set(failure,
                           "those rates and that duration make %" PRIu64 " alarms, and a run takes "
                           "1 to %" PRIu32,
                           count, UINT32_MAX - 1);
    }
    source->count = (uint32_t)count;
    return true;
}

void source_from_trace(struct source *source, const struct trace *trace)
{
    *source = (struct source){
        .trace = trace, .count = trace->count, .devices = trace->devices, .keys = trace->keys};
}

/* SplitMix64. */
static uint64_t next_random(uint64_t *state)
{
    *state += UINT64_C(0x9e3779b97f4a7c15);
    uint64_t bits = *state;
    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return bits ^ bits >> 31;
}

/* Sets the alarm's time, and says whether that is during the storm. */
static bool schedule(const struct source *source, struct alarm *alarm)
{
    const struct phase *phase = source->phases;
    uint64_t index = alarm->number - 1;
    for (; index >= phase->count; phase++) {
        index -= phase->count;
    }
    alarm->offset_ns = phase->start_ns + (int64_t)(index * 1000000000 / phase->rate);
    return phase == &source->phases[STORM_PHASE];
}

/* Both of these choose the alarm's device, and return its kind. */
static uint32_t choose_in_district(const struct source *source, bool is_storm, uint64_t *random,
                                   struct alarm *alarm)
{
    const bool is_flooded = is_storm && next_random(random) % 2 == 0;
    const uint32_t candidates = is_flooded ? source->devices / DISTRICT_SHARE + 1 : source->devices;
    const uint32_t kind = is_storm ? 0 : (uint32_t)(next_random(random) % KINDS);
    alarm->device = (uint32_t)(next_random(random) % candidates);
    return kind;
}

/* The quiet devices go on at the calm rate throughout. */
static uint32_t choose_among_flooders(const struct source *source, bool is_storm, uint64_t *random,
                                      struct alarm *alarm)
{
    if (is_storm &&
        next_random(random) % source->phases[STORM_PHASE].rate >= source->phases[0].rate) {
        alarm->device = (uint32_t)(next_random(random) % source->flooders);
        return 0;
    }
    const uint32_t quiet_devices = source->devices - source->flooders;
    alarm->device = source->flooders + (uint32_t)(next_random(random) % quiet_devices);
    return (uint32_t)(next_random(random) % KINDS);
}

static void simulate(const struct source *source, uint64_t *random, struct alarm *alarm)
{
    const bool is_storm = schedule(source, alarm);
    const uint32_t kind = source->flooders > 0
                              ? choose_among_flooders(source, is_storm, random, alarm)
                              : choose_in_district(source, is_storm, random, alarm);
    alarm->key = alarm->device * KINDS + kind;
    alarm->readings = next_random(random);
    const uint32_t facility = alarm->device % FACILITIES;
    alarm->facility = facilities[facility].name;
    alarm->kind_name = facilities[facility].kinds[kind];
    snprintf(alarm->device_name, sizeof alarm->device_name, "%s-%06" PRIu32,
             facilities[facility].prefix, alarm->device);
}

static void replay(const struct trace *trace, struct alarm *alarm)
{
    const struct trace_row *row = &trace->rows[alarm->number - 1];
    alarm->row = row;
    alarm->device = row->device;
    alarm->key = row->key;
    alarm->kind_name = row->kind_name;
    alarm->offset_ns = row->start_ns - trace->rows[0].start_ns;
    memcpy(alarm->device_name, row->device_name, strlen(row->device_name) + 1);
}

void source_alarm(const struct source *source, uint32_t number, struct alarm *alarm)
{
    uint64_t random = source->seed;
    random = next_random(&random) ^ number;
    const double percentile = (double)(next_random(&random) % 100000000) / 1e6;
    *alarm = (struct alarm){.number = number};
    alarm->severity = percentile < source->critical_percent ? SEVERITY_CRITICAL : SEVERITY_ROUTINE;
    alarm->is_major = alarm->severity == SEVERITY_ROUTINE &&
                      percentile < source->critical_percent + source->major_percent;
    if (source->trace != NULL) {
        replay(source->trace, alarm);
    } else {
        simulate(source, &random, alarm);
    }
}
