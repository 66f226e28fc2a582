/*
 * Runs one store call against Redis, from start to answer.
 *
 * Usually all checks of a request are on one shard. They then form one part, which the script
 * decides atomically. Checks on several shards cannot be atomic, so the job sends one part at a
 * time. It starts with the narrowest key, such as a client's address, and ends with the widest,
 * such as a global limit. Once a part refuses, the later parts are still asked for their verdicts,
 * but spend nothing. So a client who is over its own limit never uses up a limit that others share.
 *
 * If a later part refuses, the earlier parts have already spent, and a follow-up job refunds them.
 * Until that refund arrives, or if it is lost, the counter is too high. That can refuse a request
 * that had room, but it never admits too many. So that such a refusal does not get a client banned,
 * the earlier parts are sent without their bans, and the follow-up job starts a ban only if no
 * later part refused.
 *
 * Each part has the whole timeout. When one fails, on_failure decides its checks (fallback.c). A
 * part that may have run is never sent again, since it could be charged twice. A part for which the
 * backlog has no room is refused whatever on_failure says, or a flood could turn the limit off.
 */
#include "stores/redis/job.h"

#include "base/log.h"

/* With this many parts in a thread's backlog, its doors stop reading ahead. */
#define BEHIND_FROM 20000
#define SPARE_JOBS 1024
#define LARGEST_SPARE_JOB 64

static struct job *job_new(struct fleet_store *store, size_t count, enum job_purpose purpose) {
    GList *spare = g_queue_pop_head_link(&store->spare_jobs);
    struct job *job = spare ? spare->data : g_new0(struct job, 1);
    if (job->room < count) {
        job->room = count;
        job->digests = g_renew(struct client_digest, job->digests, count);
        job->assignments = g_renew(struct assignment, job->assignments, count);
        job->checks = g_renew(struct check, job->checks, count);
        job->remote_counters = g_renew(struct remote_counter, job->remote_counters, count);
    }
    job->store = store;
    job->call = NULL;
    job->purpose = purpose;
    job->count = count;
    job->passes = job->is_cacheable = true;
    job->only_takes = false;
    job->began_us = g_get_monotonic_time();

    job->link = (GList){.data = job};
    return job;
}

static void job_free(struct job *job) {
    g_free(job->digests);
    g_free(job->assignments);
    g_free(job->checks);
    g_free(job->remote_counters);
    g_free(job);
}

/* For assertions. A link that is in no queue has no neighbours. */
static bool is_in_queue(const struct job *job, const GQueue *queue) {
    return job->link.prev || queue->head == &job->link;
}

static void job_recycle(struct job *job) {
    ASSERT(!is_in_queue(job, &job->store->jobs));
    if (job->store->spare_jobs.length < SPARE_JOBS && job->room <= LARGEST_SPARE_JOB)
        g_queue_push_head_link(&job->store->spare_jobs, &job->link);
    else
        job_free(job);
}

void jobs_free(struct fleet_store *store) {
    GQueue *queues[] = {&store->jobs, &store->spare_jobs};
    for (size_t i = 0; i < G_N_ELEMENTS(queues); i++)
        while (queues[i]->head)
            job_free(g_queue_pop_head_link(queues[i])->data);
}

/* Updates the job, the generations and the local copy from Redis's verdicts on the current part. */
static void apply_reply(struct job *job) {
    struct fleet *fleet = job->store->fleet;
    int64_t now_us = memory_store_now(fleet->memory);
    for (size_t i = 0; i < job->part.count; i++) {
        const struct check *check = &job->part.checks[i];
        const struct remote_counter *remote = &job->part.remote_counters[i];
        job->passes &= check->verdict.allowed || check->shadow;
        if (remote->has_spent || !check_asks_for_room(check))
            ++*generation_of(fleet, check);
        if (check->sharing.is_approximate)
            estimate_update(job->store, check, remote, job->purpose == JOB_REPORT);
        else if (check->sharing.is_eventual)
            eventual_take_answer(job->store, check, *remote);
        else if (check->sharing.on_failure == ON_FAILURE_LOCAL)
            lg_table_sync_counter(fleet->memory->table, check, *remote, now_us);
    }
}

static void note_local_verdicts(struct job *job, bool passes) {
    const struct part *part = &job->part;
    for (size_t i = 0; i < part->count; i++)
        part->remote_counters[i].has_spent =
            passes && part->checks[i].operation == OPERATION_TAKE &&
            part->checks[i].verdict.allowed && !part->checks[i].verdict.unknown;
    job->passes = passes;
}

/*
 * Handles the current part without Redis. A failed report has no verdicts to give: it invalidates
 * its estimate, or goes back into the journal if it is known not to have run.
 */
static void fall_back(struct job *job, enum part_result why) {
    struct part *part = &job->part;
    job->is_cacheable = false;
    if (job->purpose != JOB_REPORT) {
        note_local_verdicts(
            job, fallback_decide(job->store, part->checks, part->count, job->passes, why));
    } else if (part->checks->sharing.is_approximate) {
        estimate_update(job->store, part->checks, NULL, true);
    } else if (why != PART_MAY_HAVE_RUN) {
        journal_add(job->store, part->checks);
    } else {
        LOG_SELDOM("Redis may not have heard of some quota usage from its outage");
    }
}

static void fail_part(struct job *job, enum part_result why) {
    job->store->fleet->health.errors += why != PART_OVERLOADED;
    fall_back(job, why);
}

static void on_part_done(struct part *part, enum part_result result);

/*
 * Runs the parts after the current one. Returns false as soon as one has been sent to Redis, and
 * true when all are decided.
 */
static bool advance(struct job *job) {
    struct fleet_store *store = job->store;
    struct part *part = &job->part;
    for (size_t first; (first = (size_t)(part->checks - job->checks) + part->count) < job->count;) {
        *part = (struct part){.checks = job->checks + first,
                              .remote_counters = job->remote_counters + first,
                              .count = job_end_of_part(job, first) - first,
                              .may_pass = job->passes,
                              .done = on_part_done};
        if (job->assignments[first].decider == DECIDER_ESTIMATE) {
            for (size_t i = 0; i < part->count; i++) {
                part->remote_counters[i].has_spent = false;
                estimate_conclude(store, &part->checks[i], job->passes);
            }
        } else if (job->assignments[first].decider == DECIDER_LOCAL_COPY) {
            fall_back(job, PART_MAY_HAVE_RUN);
        } else if (is_eventual_decider(job->assignments[first].decider)) {
            note_local_verdicts(job,
                                eventual_decide(store, part->checks, part->count, job->passes));
        } else if (redis_send(store->redis, part)) {
            return false;
        } else {
            fail_part(job, PART_NOT_RUN);
        }
    }
    return true;
}

static void enqueue(struct job *job) {
    struct fleet_store *store = job->store;
    ASSERT(!is_in_queue(job, &store->jobs));
    g_queue_push_tail_link(&store->jobs, &job->link);
    store->store.is_behind = redis_backlog(store->redis) >= BEHIND_FROM;
    store->fleet->pending_writes += !job->only_takes;
}

static void dequeue(struct job *job) {
    ASSERT(is_in_queue(job, &job->store->jobs));
    ASSERT(job->only_takes || job->store->fleet->pending_writes > 0);
    g_queue_unlink(&job->store->jobs, &job->link);
    job->store->store.is_behind = redis_backlog(job->store->redis) >= BEHIND_FROM;
    if (job->purpose == JOB_REPORT && !job->checks->sharing.is_approximate)
        journal_on_report_ended(job->store);
    job->store->fleet->pending_writes -= !job->only_takes;
}

/*
 * Copies the verdicts to the caller's checks. For a refused request, `remaining` already includes
 * the refund that is about to be sent.
 */
static void give_verdicts(const struct job *job) {
    unsigned generations = 0;
    for (size_t i = 0; i < job->count; i++) {
        struct check *check = &job->call->checks[job->assignments[i].call_index];
        check->verdict = job->checks[i].verdict;
        check->rate.window = job->checks[i].rate.window;
        if (!job->passes)
            check->verdict.delay_us = 0;
        if (!job->passes && job->remote_counters[i].has_spent) {
            check->verdict.remaining =
                MIN(check->verdict.remaining + check->cost, check->rate.capacity);
            check->verdict.used -= MIN(check->cost, check->verdict.used);
        }
        generations += check->verdict.allowed || check->shadow ? 0 : job->assignments[i].generation;
    }
    if (job->only_takes)
        refusals_remember(job->store, job->key,
                          job->passes || !job->is_cacheable ? NULL : job->call, generations,
                          job->began_us);
}

/* Returns true if the job is under way, or false if it has already finished and been recycled. */
static bool start_job(struct job *job, const struct check *checks) {
    job_divide_into_parts(job, checks);
    if (advance(job)) {
        job_recycle(job);
        return false;
    }
    enqueue(job);
    return true;
}

/*
 * Starts the bans that hold_bans() held back. A refused check earns its ban only if no later part
 * refused as well. The check becomes an OPERATION_BAN, which the follow-up job sends.
 */
static void start_held_bans(struct job *job) {
    size_t last_refused = 0;
    for (size_t i = 0; i < job->count; i++)
        last_refused = job->checks[i].verdict.allowed || job->checks[i].shadow ? last_refused : i;
    for (size_t i = 0; i < job->count; i++) {
        struct check *check = &job->checks[i];
        struct verdict *verdict = &check->verdict;
        if (!job->assignments[i].held_ban_us || verdict->allowed || verdict->unknown ||
            verdict->banned_us || verdict->retry_after_us == LG_NEVER ||
            last_refused >= job_end_of_part(job, i))
            continue;
        check->operation = OPERATION_BAN;
        check->ban_us = MAX(job->assignments[i].held_ban_us, verdict->retry_after_us);
        verdict->banned_us = verdict->retry_after_us = check->ban_us;
        verdict->reset_after_us = MAX(verdict->reset_after_us, check->ban_us);
        verdict->remaining = 0;
        verdict->starts_ban = true;
        job->is_cacheable = false;
    }
}

static bool needs_follow_up(const struct job *job, size_t index) {
    return (!job->passes && job->remote_counters[index].has_spent) ||
           (job->assignments[index].held_ban_us && job->checks[index].operation == OPERATION_BAN);
}

/*
 * Starts a job for the refunds and bans that this one needs, if any. Returns true if that job has
 * taken over the caller, who is then answered after the refund, so that its next request sees it.
 */
static bool start_follow_up(const struct job *job) {
    size_t count = 0;
    for (size_t i = 0; i < job->count; i++)
        count += needs_follow_up(job, i);
    if (count == 0)
        return false;
    struct job *follow_up = job_new(job->store, count, JOB_FOLLOW_UP);
    struct check *checks = g_new(struct check, count);
    for (size_t i = 0, next = 0; i < job->count; i++) {
        if (!needs_follow_up(job, i))
            continue;
        follow_up->digests[next] = job->digests[job->assignments[i].call_index];
        struct check *check = &checks[next++];
        *check = job->checks[i];
        if (check->operation == OPERATION_TAKE)
            check->operation =
                check->rate.algorithm == ALGORITHM_IN_FLIGHT ? OPERATION_RELEASE : OPERATION_REFUND;
        check->charged_at_us = lg_check_refund_time(check, check->cost);
    }
    /* The caller waits only if the timeout leaves room for as much again as the first job took. */
    bool has_time = 2 * (follow_up->began_us - job->began_us) < job->store->fleet->timeout_us;
    follow_up->call = has_time ? job->call : NULL;
    bool is_under_way = start_job(follow_up, checks);
    g_free(checks);
    return is_under_way && has_time && job->call;
}

/* Finishes a job whose parts are all decided. Returns false if the caller waits for a follow-up. */
static bool conclude(struct job *job) {
    if (job->purpose != JOB_ANSWER)
        return true;
    start_held_bans(job);
    if (job->call)
        give_verdicts(job);
    return !start_follow_up(job);
}

static void on_part_done(struct part *part, enum part_result result) {
    struct job *job = CONTAINER_OF(part, struct job, part);
    if (result == PART_ANSWERED)
        apply_reply(job);
    else if (result == PART_MUST_SPLIT)
        job_split_part(job);
    else
        fail_part(job, result);
    if (!advance(job))
        return;
    struct store_call *call = conclude(job) ? job->call : NULL;
    dequeue(job);
    job_recycle(job);
    if (call)
        call->done(call);
}

bool job_report(struct fleet_store *store, const struct check *check) {
    struct job *job = job_new(store, 1, JOB_REPORT);
    job->digests[0] = *(const struct client_digest *)check->client;
    return start_job(job, check);
}

static struct span client_of(const struct check *check) {
    return (struct span){check->client, check->client_size};
}

static bool is_all_eventual(const struct store_call *call) {
    for (size_t i = 0; i < call->count; i++)
        if (!call->checks[i].sharing.is_eventual)
            return false;
    return true;
}

bool job_run(struct store *base, struct store_call *call) {
    struct fleet_store *store = (struct fleet_store *)base;
    if (!store->redis)
        return true;
    struct job *job = job_new(store, call->count, JOB_ANSWER);
    job->only_takes = call->done;
    for (size_t i = 0; i < call->count; i++) {
        struct check *check = &call->checks[i];
        bool is_same = i > 0 && span_equal(client_of(check), client_of(check - 1));
        job->digests[i] =
            is_same ? job->digests[i - 1]
                    : lg_redis_digest(check->client, check->client_size, store->fleet->secret);
        check->fingerprint[0] = counter_hash((struct counter_name){job->digests[i], check->scope});
        job->only_takes &= check->operation == OPERATION_TAKE || call->is_precheck;
    }
    job->is_cacheable = !is_all_eventual(call);
    if (job->only_takes && job->is_cacheable) {
        job->key = refusal_key_of(store, call, job->digests);
        if (refusals_repeat(store, job->key, call, job->digests)) {
            job_recycle(job);
            return true;
        }
    }
    job->call = call->done ? call : NULL;
    job_divide_into_parts(job, call->checks);
    if (!advance(job)) {
        enqueue(job);
        return false;
    }
    bool is_answered = conclude(job);
    job_recycle(job);
    return is_answered;
}
