/*
 * Workers join and leave a group while jobs flow, and each device's jobs are still done once and in
 * order. A device's key keeps it in one partition, a partition has one owner at a time, and a
 * worker commits before it polls again, which is the only moment at which a partition can leave it.
 *
 * Usage: worker_pool [STORE]
 */
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <weir.h>

#define DEVICES 500
#define PARTITIONS 12
#define WORKERS 5
#define JOBS_PER_ROUND 5000
#define BATCH 64

static const char *const topic = "jobs";
static const char group[] = "workers";

/* How many workers each round has. */
static const size_t staffing[] = {1, 2, 3, 5, 4, 2, 5, 1, 3, 4, 5, 2};

#define ROUNDS (sizeof staffing / sizeof staffing[0])

struct job {
    uint32_t device;
    uint32_t step; /* counts the device's jobs from 0 */
};

struct worker {
    struct pool *pool;
    struct weir_consumer *consumer;
    pthread_t thread;
    atomic_bool is_dismissed;
};

struct pool {
    struct weir_bus *bus;
    struct worker workers[WORKERS]; /* a queue: the worker who came first leaves first */
    size_t joined;
    size_t left;
    /* Not atomic, and needs no lock: only the owner of a device's partition touches its element. */
    uint32_t next_steps[DEVICES];
    atomic_uint done;
    atomic_uint misplaced;
    atomic_uint gains;
};

/* Exiting is as safe as a kill: what was accepted is kept, and what was not committed comes again.
 */
static int must(int result, const struct weir_error *error)
{
    if (result < 0) {
        fprintf(stderr, "worker_pool: %s\n", error->text);
        exit(EXIT_FAILURE);
    }
    return result;
}

/* A worker with state of its own would load it on WEIR_CHANGE_GAINED and save it on
 * WEIR_CHANGE_YIELDING. */
static void on_assignment(void *context, struct weir_consumer *consumer, uint32_t change,
                          const char *subject, uint32_t partition)
{
    struct pool *pool = context;
    (void)consumer;
    (void)subject;
    (void)partition;
    if (change == WEIR_CHANGE_GAINED) {
        pool->gains++;
    }
}

static void do_job(struct pool *pool, const struct weir_message *message)
{
    const struct job *job = message->value;
    if (message->value_size != sizeof *job || job->device >= DEVICES ||
        job->step != pool->next_steps[job->device]++) {
        pool->misplaced++;
    }
    pool->done++;
}

static void *work(void *context)
{
    struct worker *worker = context;
    struct weir_message batch[BATCH];
    struct weir_error error;
    while (!worker->is_dismissed) {
        const int count = must(weir_consumer_poll(worker->consumer, batch, BATCH, sizeof batch[0],
                                                  WEIR_FOREVER, &error),
                               &error);
        for (int index = 0; index < count; index++) {
            do_job(worker->pool, &batch[index]);
        }
        must(weir_consumer_commit(worker->consumer, &error), &error);
    }
    return NULL;
}

static void hire(struct pool *pool)
{
    struct worker *worker = &pool->workers[pool->joined++ % WORKERS];
    const struct weir_consumer_options options = {
        .size = sizeof options, .group = group, .on_assignment = on_assignment, .context = pool};
    struct weir_error error;
    worker->pool = pool;
    worker->is_dismissed = false;
    must(weir_consumer_open(pool->bus, &topic, 1, &options, &worker->consumer, &error), &error);
    const int code = pthread_create(&worker->thread, NULL, work, worker);
    if (code != 0) {
        fprintf(stderr, "worker_pool: cannot start a thread: %s\n", strerror(code));
        exit(EXIT_FAILURE);
    }
}

static void dismiss(struct pool *pool)
{
    struct worker *worker = &pool->workers[pool->left++ % WORKERS];
    struct weir_error error;
    worker->is_dismissed = true;
    weir_consumer_wake(worker->consumer);
    pthread_join(worker->thread, NULL);
    must(weir_consumer_close(worker->consumer, &error), &error);
}

static void staff(struct pool *pool, size_t workers)
{
    while (pool->joined - pool->left < workers) {
        hire(pool);
    }
    while (pool->joined - pool->left > workers) {
        dismiss(pool);
    }
}

static void publish_round(struct weir_producer *producer, uint32_t first)
{
    for (uint32_t number = first; number < first + JOBS_PER_ROUND; number++) {
        const struct job job = {.device = number % DEVICES, .step = number / DEVICES};
        const struct weir_envelope envelope = {
            .size = sizeof envelope, .key = &job.device, .key_size = sizeof job.device};
        struct weir_error error;
        must(weir_producer_send(producer, &envelope, &job, sizeof job, WEIR_FOREVER, &error),
             &error);
    }
}

/* Gives up after about a minute, so that a lost job shows as a failure and not as a hang. */
static void wait_for_jobs(const struct pool *pool, uint32_t jobs)
{
    const struct timespec millisecond = {.tv_nsec = WEIR_MILLISECOND};
    for (int naps = 0; naps < 60000 && pool->done < jobs; naps++) {
        nanosleep(&millisecond, NULL);
    }
}

static struct weir_producer *open_store(struct pool *pool, const char *directory)
{
    const struct weir_bus_options store = {.size = sizeof store, .budget_bytes = 32 << 20};
    const struct weir_topic_options jobs = {
        .size = sizeof jobs, .flags = WEIR_TOPIC_IF_MISSING, .partitions = PARTITIONS};
    struct weir_producer *producer;
    struct weir_error error;
    must(weir_bus_open(directory, &store, &pool->bus, &error), &error);
    struct weir_balancer *balancer = weir_bus_balancer(pool->bus);
    must(weir_topic_create(balancer, topic, &jobs, &error), &error);
    /* The steps count from 0 again, so whatever an interrupted run left behind is skipped. */
    must(weir_group_reset(balancer, group, topic, WEIR_ALL_PARTITIONS, WEIR_SEEK_END, 0, &error),
         &error);
    must(weir_producer_open(pool->bus, topic, NULL, &producer, &error), &error);
    return producer;
}

int main(int count, char **arguments)
{
    static struct pool pool;
    struct weir_error error;
    if (count > 2 || (count == 2 && arguments[1][0] == '-')) {
        fputs("Usage: worker_pool [STORE]\n", stderr);
        return 2;
    }
    struct weir_producer *producer = open_store(&pool, count > 1 ? arguments[1] : "jobs.weir");
    uint32_t published = 0;
    for (size_t round = 0; round < ROUNDS; round++) {
        publish_round(producer, published);
        published += JOBS_PER_ROUND;
        staff(&pool, staffing[round]);
        /* Only half is waited for, so that the next change finds work in progress. */
        wait_for_jobs(&pool, published - JOBS_PER_ROUND / 2);
    }
    wait_for_jobs(&pool, published);
    staff(&pool, 0);
    must(weir_bus_close(pool.bus, &error), &error);
    printf("%zu workers came and went, and a partition found a new owner %u times.\n"
           "%u of %" PRIu32 " jobs were done, %u of them twice or out of order.\n",
           pool.joined, (unsigned)pool.gains, (unsigned)pool.done, published,
           (unsigned)pool.misplaced);
    return pool.done == published && pool.misplaced == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
