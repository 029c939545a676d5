#include "rewrite/pass.h"

#include "log/marks.h"
#include "log/sync.h"
#include "os/sys.h"
#include "quota/demand.h"
#include "quota/hold.h"
#include "quota/rewrite_room.h"
#include "rewrite/survey.h"

enum phase {
    PHASE_RECORDING,
    PHASE_COUNTING,
    PHASE_SHEDDING,
    PHASE_OVER
};

/* What the pass covers of one partition. */
struct scope {
    uint64_t start;
    uint64_t end; /* 0 if it is passed over */
    uint64_t needed_from;
    uint64_t bytes;
    bool may_forget;
};

struct weir_pass {
    struct weir_jobs *jobs;
    struct weir_quota *quota;
    enum phase phase;
    uint32_t settings;
    bool may_lose;
    bool is_thorough;
    bool is_overtaken; /* by a change, so that another pass might do more */
    struct weir_pass_result result;

    uint32_t partition;
    uint64_t offset;
    uint64_t judged_bytes; /* of the segment at hand */
    uint64_t going_bytes;
    uint64_t gone_bytes; /* of the partition at hand */
    bool is_losing;
    struct weir_job growing;
    struct weir_job ready;
    uint64_t shed; /* by the job at hand */
    uint64_t evicted;
    uint64_t shed_end;

    struct weir_visitor visitor;
    struct weir_survey survey;
    struct scope scopes[];
};

static uint32_t partitions_of(const struct weir_pass *pass)
{
    return pass->quota->topic_files.partitions;
}

struct weir_pass *weir_pass_begin(struct weir_jobs *jobs, bool may_lose, bool is_thorough,
                                  uint32_t rounds)
{
    struct weir_quota *quota = jobs->quota;
    struct weir_pass *pass =
        weir_sys_allocate(sizeof *pass + quota->topic_files.partitions * sizeof *pass->scopes);
    if (pass == NULL) {
        return NULL;
    }
    pass->jobs = jobs;
    pass->quota = quota;
    pass->settings = atomic_load(&quota->demand.settings);
    pass->result.state = weir_demand_base_state(quota);
    pass->may_lose = may_lose;
    pass->is_thorough = is_thorough;
    const struct weir_topic_options options = weir_budget_options(jobs->budget, quota);
    pass->survey.tallies = (struct weir_tallies){
        .most_bytes = weir_key_table_bytes(options), .seed = weir_sys_random(), .rounds = rounds};
    pass->survey.keep = options.keep_per_key;
    pass->survey.when_full = options.when_full;
    for (uint32_t partition = 0; partition < partitions_of(pass); partition++) {
        struct weir_log *log = &quota->logs[partition];
        const struct weir_log_record record = weir_log_read_record(log);
        const uint64_t end = atomic_load(&log->end);
        pass->scopes[partition].end = end;
        if (end > 0 && (record.end < end || record.needed_from != atomic_load(&log->needed_from))) {
            weir_log_await_record(log, end, true);
        }
    }
    return pass;
}

static void enter_partition(struct weir_pass *pass, uint32_t partition)
{
    pass->partition = partition;
    if (partition == partitions_of(pass)) {
        return;
    }
    struct scope *scope = &pass->scopes[partition];
    const struct weir_log *log = &pass->quota->logs[partition];
    if (pass->phase == PHASE_COUNTING) {
        scope->start = atomic_load(&log->start);
        scope->may_forget = atomic_load(&log->recorded_start) >= scope->start;
        scope->bytes = atomic_load(&log->bytes);
    }
    pass->offset = scope->start;
    pass->gone_bytes = 0;
    pass->is_losing = true;
    pass->survey.needed_from = scope->needed_from;
    pass->survey.may_forget = scope->may_forget;
}

static int begin_counting(struct weir_pass *pass, struct weir_error *error)
{
    uint64_t messages = 0;
    for (uint32_t partition = 0; partition < partitions_of(pass); partition++) {
        messages += weir_log_messages(&pass->quota->logs[partition]);
    }
    pass->phase = PHASE_COUNTING;
    enter_partition(pass, 0);
    const int code = weir_tallies_begin(&pass->survey.tallies, messages, error);
    return code < 0 ? code : 1;
}

/* Returns whether it has come as far as it will. One that cannot be synced is passed over. */
static bool is_recorded(struct weir_log *log, struct scope *scope)
{
    const int code = weir_log_request_sync(log, scope->end, NULL);
    const struct weir_log_record record = weir_log_read_record(log);
    if ((code < 0 && code != WEIR_E_AGAIN) || weir_log_serving(log) == 0) {
        scope->end = 0;
    }
    return scope->end == 0 ||
           (record.end >= scope->end && (record.awaited == 0 || record.awaited > scope->end));
}

static int await_records(struct weir_pass *pass, struct weir_error *error)
{
    bool are_all = true;
    for (uint32_t partition = 0; partition < partitions_of(pass); partition++) {
        are_all = is_recorded(&pass->quota->logs[partition], &pass->scopes[partition]) && are_all;
    }
    if (!are_all) {
        const int code = weir_work_get_error(pass->quota->topic_files.storage->work,
                                             WEIR_BACKGROUND_CHECKPOINT, error);
        return code < 0 ? code : WEIR_E_AGAIN;
    }
    for (uint32_t partition = 0; partition < partitions_of(pass); partition++) {
        struct weir_log *log = &pass->quota->logs[partition];
        struct scope *scope = &pass->scopes[partition];
        const struct weir_log_record record = weir_log_read_record(log);
        scope->end = scope->end == 0 ? 0 : record.end;
        scope->needed_from = scope->end == 0 ? atomic_load(&log->needed_from) : record.needed_from;
        pass->result.state += weir_demand_log_state(
            scope->end == 0 ? atomic_load(&log->end) : scope->end, scope->needed_from);
    }
    return begin_counting(pass, error);
}

/* With one round, the counts that the decision came from serve for the shedding too. */
static int end_counting(struct weir_pass *pass, struct weir_error *error)
{
    struct weir_survey *survey = &pass->survey;
    struct weir_tallies *tallies = &survey->tallies;
    weir_survey_end_round(survey);
    if (!survey->is_decided) {
        pass->result.keys += tallies->count;
        pass->result.rounds = tallies->rounds;
        if (++tallies->round < tallies->rounds) {
            return begin_counting(pass, error);
        }
        tallies->round = 0;
        if (!weir_survey_decide(survey, pass->may_lose)) {
            pass->phase = PHASE_OVER;
            return 0;
        }
        if (tallies->rounds > 1) {
            return begin_counting(pass, error);
        }
    }
    pass->phase = PHASE_SHEDDING;
    enter_partition(pass, 0);
    return 1;
}

static int count_some(struct weir_pass *pass, struct weir_error *error)
{
    struct weir_survey *survey = &pass->survey;
    struct weir_log *log = &pass->quota->logs[pass->partition];
    struct weir_sealed sealed;
    const uint64_t end = pass->scopes[pass->partition].end;
    const uint64_t to =
        weir_log_next_sealed(log, pass->offset, &sealed) ? weir_min(sealed.end, end) : end;
    int code =
        weir_log_visit(log, pass->offset, to, &pass->visitor, weir_survey_count, survey, error);
    if (code == WEIR_OK && survey->tallies.failure != WEIR_OK) {
        survey->estimate = (struct weir_estimate){0};
        pass->result.keys = survey->is_decided ? pass->result.keys : 0;
        code = weir_tallies_split(&survey->tallies, error);
        return code < 0 ? code : begin_counting(pass, error);
    }
    pass->offset = to;
    if (to >= end) {
        enter_partition(pass, pass->partition + 1);
    }
    return code < 0 ? code : 1;
}

static bool judge_message(void *context, const struct weir_message *message)
{
    struct weir_pass *pass = context;
    if (message->kind != WEIR_KIND_GAP) {
        pass->judged_bytes += weir_survey_bytes(message);
        pass->going_bytes += weir_survey_judge(&pass->survey, message, pass->is_losing)
                                 ? weir_survey_bytes(message)
                                 : 0;
    }
    return true;
}

/* If all are left that have under half their share to give, some other has more. */
static bool is_worth_rewriting(const struct weir_pass *pass)
{
    const double share =
        (double)pass->judged_bytes * pass->survey.goal_part / pass->survey.tallies.rounds;
    return pass->going_bytes > 0 && (pass->is_thorough || (double)pass->going_bytes >= share / 2);
}

static void place_in_job(struct weir_pass *pass, struct weir_log *log,
                         const struct weir_sealed *sealed)
{
    const uint64_t kept_bytes = pass->judged_bytes - pass->going_bytes;
    const bool is_worth = is_worth_rewriting(pass);
    const bool may_join = is_worth || sealed->capacity <= weir_rewrite_small_bytes(pass->quota);
    if (pass->growing.end == 0 || !may_join ||
        !weir_job_extend(&pass->growing, sealed, kept_bytes)) {
        pass->ready = pass->growing;
        pass->growing = (struct weir_job){0};
        if (is_worth) {
            pass->growing = pass->ready.end == 0
                                ? weir_job_begin(pass->jobs, log, sealed, kept_bytes)
                                : weir_job_of(log, sealed, kept_bytes);
        }
    }
    pass->gone_bytes += is_worth ? pass->going_bytes : 0;
    /* Dropping the oldest has no limit for a key, so each partition gives its part and no more. */
    pass->is_losing = pass->survey.when_full != WEIR_FULL_DROP_OLDEST ||
                      pass->gone_bytes <= pass->scopes[pass->partition].bytes / 8;
}

/* Ranks count on every message that the survey saw, so it stops if retention has taken any. */
static int judge_some(struct weir_pass *pass, struct weir_error *error)
{
    struct weir_log *log = &pass->quota->logs[pass->partition];
    struct weir_sealed sealed;
    if (weir_log_next_sealed(log, pass->offset, &sealed) &&
        sealed.end <= pass->scopes[pass->partition].end) {
        pass->judged_bytes = 0;
        pass->going_bytes = 0;
        const int code = weir_log_visit(log, pass->offset, sealed.end, &pass->visitor,
                                        judge_message, pass, error);
        if (code < 0) {
            return code;
        }
        if (atomic_load(&log->start) <= pass->offset) {
            place_in_job(pass, log, &sealed);
            pass->offset = sealed.end;
            return 1;
        }
        pass->growing = (struct weir_job){0};
        pass->result.has_gained = true;
    }
    pass->ready = pass->growing;
    pass->growing = (struct weir_job){0};
    pass->offset = UINT64_MAX;
    return 1;
}

static bool drops_message(void *context, const struct weir_message *message)
{
    struct weir_pass *pass = context;
    const bool drops = weir_survey_drops(&pass->survey, message);
    if (drops) {
        pass->shed++;
        pass->evicted += !weir_survey_is_committed(&pass->survey, message);
        pass->shed_end = message->next_offset;
    }
    return drops;
}

/* A group may have been made, or reset, since the pass began, and a backup begun. */
static bool is_filter_current(void *context, const struct weir_log *log)
{
    const struct weir_pass *pass = context;
    return atomic_load(&pass->quota->demand.settings) == pass->settings &&
           atomic_load(&log->held_from) >= pass->ready.end &&
           (pass->survey.is_lossy || atomic_load(&log->needed_from) >= pass->shed_end);
}

static int do_ready_job(struct weir_pass *pass, struct weir_error *error)
{
    const struct weir_rewrite_order filter = {
        .drops = drops_message, .still_holds = is_filter_current, .context = pass};
    if (weir_hold_press(pass->quota, pass->ready.log->partition, pass->ready.end)) {
        return WEIR_E_AGAIN;
    }
    pass->shed = 0;
    pass->evicted = 0;
    pass->shed_end = 0;
    const int code = weir_job_do(pass->jobs, &pass->ready, filter, error);
    if (code < 0) {
        return code;
    }
    if (code == WEIR_REWRITE_DONE) {
        atomic_fetch_add(&pass->jobs->shed, pass->shed);
        weir_quota_count_evicted(pass->quota, pass->evicted);
        pass->result.has_gained = true;
    }
    pass->is_overtaken = pass->is_overtaken || code == WEIR_REWRITE_OVERTAKEN;
    pass->ready = (struct weir_job){0};
    return 1;
}

static int shed_some(struct weir_pass *pass, struct weir_error *error)
{
    struct weir_tallies *tallies = &pass->survey.tallies;
    if (pass->ready.end != 0) {
        return do_ready_job(pass, error);
    }
    if (pass->offset == UINT64_MAX) {
        enter_partition(pass, pass->partition + 1);
    }
    if (pass->partition < partitions_of(pass)) {
        return judge_some(pass, error);
    }
    if (++tallies->round < tallies->rounds) {
        return begin_counting(pass, error);
    }
    pass->phase = PHASE_OVER;
    return 0;
}

int weir_pass_step(struct weir_pass *pass, struct weir_error *error)
{
    if (atomic_load(&pass->quota->demand.settings) != pass->settings) {
        pass->is_overtaken = true;
        return 0;
    }
    switch (pass->phase) {
    case PHASE_RECORDING:
        return await_records(pass, error);
    case PHASE_COUNTING:
        return pass->partition < partitions_of(pass) ? count_some(pass, error)
                                                     : end_counting(pass, error);
    case PHASE_SHEDDING:
        return shed_some(pass, error);
    default:
        return 0;
    }
}

struct weir_pass_result weir_pass_result(const struct weir_pass *pass)
{
    struct weir_pass_result result = pass->result;
    result.has_seen_all = !pass->is_overtaken;
    for (uint32_t partition = 0; partition < partitions_of(pass); partition++) {
        const uint64_t end = pass->scopes[partition].end;
        result.has_seen_all = result.has_seen_all &&
                              (end == 0 || end == atomic_load(&pass->quota->logs[partition].end));
    }
    return result;
}

void weir_pass_free(struct weir_pass *pass)
{
    if (pass != NULL) {
        weir_tallies_free(&pass->survey.tallies);
        weir_visitor_destroy(&pass->visitor);
        weir_sys_free(pass);
    }
}
