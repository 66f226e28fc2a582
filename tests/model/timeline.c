/*
 * Runs checks from standard input against a store, for comparison with the model. An input line has
 * a time, the number of checks, and then for each check the numbers that read_check() reads. The
 * first output line is the seed. Then each input line gets one output line, with six numbers for
 * each check: allowed, remaining, retry after, reset after, delay and time.
 *
 * Without arguments, the store is the in-memory table, and with a path it is that file. With a port
 * and a key prefix, it is the real Lua script, run in the Redis on that port with a simulated
 * clock.
 */
#include <hiredis/hiredis.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "stores/file/store.h"
#include "stores/memory/table.h"
#include "stores/redis/client/batch.h"

#define MAX_CHECKS 8

/*
 * This Lua goes before the real script, and makes it use the time from the input. Keys expire on
 * that clock too, so a key that expires too early causes a wrong result. A quarter of the calls may
 * not use ranges of long values. The script of 1.0 answers with one number fewer, which is added.
 */
static const char CLOCK[] =
    "local real, seconds, micros = redis, tonumber(ARGV[3]), tonumber(ARGV[4])\n"
    "for _, key in ipairs(KEYS) do\n"
    "  if (real.call('GET', key .. 'until') or 0) * 1000 <= seconds * 1e6 + micros then\n"
    "    real.call('DEL', key)\n"
    "  end\n"
    "end\n"
    "local redis = {pcall = real.pcall, call = function(command, key, ...)\n"
    "  local a = {...}\n"
    "  if command == 'TIME' then return {seconds, micros} end\n"
    "  if command == 'SET' then return real.call('MSET', key, a[1], key .. 'until', a[3]) end\n"
    "  if command == 'PEXPIREAT' then return real.call('SET', key .. 'until', a[1]) end\n"
    "  return real.call(command, key, ...)\n"
    "end, acl_check_cmd = function() return micros % 4 > 0 end}\n"
    "local struct = {unpack = struct.unpack, pack = function(format, ...)\n"
    "  return struct.pack(format, ...) .. (format == '<Bdddddddd' and struct.pack('<d', 0) or '')\n"
    "end}\n";

static int64_t number(char **text) {
    return strtoll(*text, text, 10);
}

/* To keep calendars out of this test, a quota's windows start at multiples of its period. */
static struct calendar_window window_at(int64_t now_us, int64_t period_us) {
    int64_t start_us = now_us - now_us % period_us;
    return (struct calendar_window){now_us, start_us, start_us + period_us, start_us - period_us,
                                    start_us + 2 * period_us};
}

static void read_check(char **text, struct check *check, struct client_digest *client,
                       int64_t now_us) {
    *check = (struct check){.client = client, .client_size = sizeof *client};
    check->operation = (enum operation)number(text);
    check->rate.algorithm = (enum algorithm)number(text);
    check->rate.count = (uint64_t)number(text);
    check->rate.capacity = (uint64_t)number(text);
    check->rate.period_us = number(text);
    *client = (struct client_digest){{(unsigned char)number(text)}};
    check->cost = (uint64_t)number(text);
    check->charged_at_us = number(text);
    check->shadow = number(text);
    check->ban_us = number(text);
    check->lease = (uint64_t)number(text);
    check->max_delay_us = number(text);
    check->rate.window = window_at(now_us, check->rate.period_us);
    check->scope = lg_scope("", 0, check->rate.algorithm, check->rate.period_us);
}

static void fail(const char *why) {
    fprintf(stderr, "%s\n", why);
    exit(1);
}

static void run_in_redis(redisContext *redis, const char *script, const char *prefix,
                         struct check *checks, size_t count, int64_t now_us) {
    struct batch batch = {0};
    struct buffer command = {0};
    batch_add(&batch, prefix, checks, count, true);
    char numbers[3][24];
    snprintf(numbers[0], sizeof *numbers, "%zu", count);
    snprintf(numbers[1], sizeof *numbers, "%" PRId64, now_us / LG_SECOND);
    snprintf(numbers[2], sizeof *numbers, "%" PRId64, now_us % LG_SECOND);
    resp_add_array(&command, count + 7);
    resp_add_bulk(&command, SPAN("EVALSHA"));
    resp_add_bulk(&command, span_of(script));
    resp_add_bulk(&command, span_of(numbers[0]));
    buffer_add(&command, buffer_span(&batch.keys));
    resp_add_bulk(&command, buffer_span(&batch.input));
    resp_add_bulk(&command, buffer_span(&batch.long_keys));
    resp_add_bulk(&command, span_of(numbers[1]));
    resp_add_bulk(&command, span_of(numbers[2]));
    redisAppendFormattedCommand(redis, command.data, buffer_size(&command));
    redisReply *reply = NULL;
    if (redisGetReply(redis, (void **)&reply) != REDIS_OK || reply->type != REDIS_REPLY_STRING)
        fail(reply ? reply->str : redis->errstr);
    struct script_reply answer = {reply->str, reply->len};
    struct remote_counter remote_counters[MAX_CHECKS];
    lg_redis_read_time(&answer, &now_us);
    const char *error = lg_redis_read_decision(&answer, checks, remote_counters, count);
    if (error)
        fail(error);
    freeReplyObject(reply);
    buffer_free(&command);
    batch_free(&batch);
}

static char *load_script(redisContext *redis, struct span text) {
    redisReply *reply = redisCommand(redis, "SCRIPT LOAD %s%b", CLOCK, text.data, text.size);
    if (!reply || reply->type != REDIS_REPLY_STRING)
        fail(reply ? reply->str : "there is no store");
    char *digest = g_strdup(reply->str);
    freeReplyObject(reply);
    return digest;
}

/* The arguments are [PATH | PORT PREFIX [OLD_SCRIPT]]. An old script takes turns with ours. */
int main(int argc, char **argv) {
    struct table *table;
    struct file_store file;
    redisContext *redis = argc >= 3 ? redisConnect("127.0.0.1", (int)number(&argv[1])) : NULL;
    g_autofree char *old_text = NULL;
    if (lg_table_new(TABLE_DEFAULT_CAP, &table) != LG_OK ||
        (argc == 2 && lg_file_store_open(&file, argv[1], TABLE_MIN_CAP) != LG_OK) ||
        (argc == 4 && !g_file_get_contents(argv[3], &old_text, NULL, NULL)))
        fail("there is no store");
    g_autofree char *script = redis ? load_script(redis, span_of(lg_redis_script())) : NULL;
    g_autofree char *old_script = old_text ? load_script(redis, span_of(old_text)) : NULL;
    size_t step = 0;
    char line[4096];
    while (fgets(line, sizeof line, stdin)) {
        char *text = line;
        int64_t now_us = number(&text);
        size_t count = (size_t)number(&text);
        struct check checks[MAX_CHECKS];
        struct client_digest clients[MAX_CHECKS];
        for (size_t i = 0; i < count; i++)
            read_check(&text, &checks[i], &clients[i], now_us);
        if (redis)
            run_in_redis(redis, old_script && step++ / 7 % 2 ? old_script : script, argv[2], checks,
                         count, now_us);
        else if (argc == 2)
            lg_file_store_run(&file.store, &(struct store_call){.checks = checks,
                                                                .count = count,
                                                                .has_time = true,
                                                                .time_us = now_us});
        else
            lg_table_run(table, checks, count, now_us);
        for (size_t i = 0; i < count; i++) {
            const struct verdict *v = &checks[i].verdict;
            printf("%d %" PRIu64 " %" PRId64 " %" PRId64 " %" PRId64 " %" PRId64 " ", v->allowed,
                   v->remaining, v->retry_after_us, v->reset_after_us, v->delay_us, v->at_us);
        }
        putchar('\n');
    }

    redisFree(redis);
    lg_table_free(table);
    return 0;
}
