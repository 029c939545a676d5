/* The cases, and the settings that the command line gives them. */
#ifndef BENCH_CASES_H
#define BENCH_CASES_H

#include "harness/flow.h"
#include "harness/sheet.h"

#define USUAL_BYTES 200
#define RATE_UNIT "messages/s"

#define MAX_ALARM_TRACES 4

#define MODEL_MAX_NODES 32 /* producers, and consumers */
#define MODEL_MAX_TOPICS 20
#define MODEL_MAX_PARTITIONS 100

/* Of kafka-model. */
struct model_settings {
    uint32_t producers;
    uint32_t consumers;
    uint32_t brokers;
    uint32_t topics;
    uint32_t partitions; /* of each topic on each broker */
    uint32_t min_bytes;
    uint32_t max_bytes;
    uint32_t interval_us;
    uint32_t link_mbps;
    uint32_t link_delay_us;
    uint32_t packet_bytes;
    uint32_t seed;
};

struct settings {
    bool with_peers;
    bool is_brief;      /* as little work as still runs every check; its figures mean nothing */
    uint32_t rounds;    /* 0 for each case's own */
    uint32_t seconds;   /* likewise, of a timed round */
    const char *system; /* the only one to run, or NULL */
    const char *work;   /* a directory that does not exist, for a case to make and remove */
    const char *plots;  /* a directory, or NULL */
    const char *traces; /* likewise */
    const char *alarm_traces[MAX_ALARM_TRACES]; /* files, for capacity */
    size_t alarm_trace_count;
    struct model_settings model;
};

struct bench_case {
    const char *name;
    const char *summary;
    void (*run)(const struct settings *settings, struct sheet *sheet);
    const struct bar *bars;
    bool is_on_request; /* not run unless it is named */
};

extern const struct bench_case steady_case;
extern const struct bench_case small_case;
extern const struct bench_case growing_case;
extern const struct bench_case fan_in_case;
extern const struct bench_case replay_case;
extern const struct bench_case spin_case;
extern const struct bench_case wake_case;
extern const struct bench_case cpu_case;
extern const struct bench_case durable_case;
extern const struct bench_case once_case;
extern const struct bench_case members_case;
extern const struct bench_case open_case;
extern const struct bench_case wear_case;
extern const struct bench_case storm_case;
extern const struct bench_case crowd_case;
extern const struct bench_case backups_case;
extern const struct bench_case capacity_case;
extern const struct bench_case fair_case;
extern const struct bench_case lookup_case;
extern const struct bench_case sizes_case;
extern const struct bench_case partitions_case;
extern const struct bench_case producers_case;
extern const struct bench_case kafka_model_case;
extern const struct bench_case iot_buffer_case;

#endif
