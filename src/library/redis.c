/* The public calls that turn a request into a command for Redis, and its reply into decisions. */
#include <endian.h>
#include <sodium.h>
#include <stdio.h>

#include "library/checks.h"
#include "stores/memory/store.h"
#include "stores/redis/format/format.h"

#define LONGEST_PREFIX 64

_Static_assert(sizeof((lg_redis_command *)0)->bytes >=
                   MAX_DIGITS + REDIS_MAX_DECISION_SIZE(LG_MAX_CHECKS) +
                       LG_MAX_CHECKS *
                           (LONGEST_PREFIX + REDIS_KEY_SUFFIX_SIZE + 1 + sizeof(uint32_t)),
               "the largest command fits");

/* Returns the argument's end. */
static char *add_argument(lg_redis_command *command, char *start, size_t size) {
    command->arguments[command->count] = start;
    command->sizes[command->count++] = size;
    return start + size;
}

/* The client is encoded as a rule with one source encodes it. An address is in that form already.
 */
static struct client_digest digest_client(const struct translated_request *translated, size_t index,
                                          const unsigned char secret[32]) {
    const struct check *check = &translated->checks[index];
    char head[PART_HEAD_SIZE];
    write_part_head(head, PART_VALUE, check->client_size);
    bool is_address = check->client == translated->addresses[index];
    return lg_redis_digest_joined(head, is_address ? 0 : sizeof head, check->client,
                                  check->client_size, secret);
}

static void write_command(const struct translated_request *translated, const char *prefix,
                          const unsigned char secret[32], lg_redis_command *command) {
    size_t count = translated->call.count;
    command->count = 0;
    add_argument(command, "EVAL", strlen("EVAL"));
    add_argument(command, (char *)lg_redis_script(), strlen(lg_redis_script()));
    char *end = command->bytes;
    end = add_argument(command, end, (size_t)snprintf(end, MAX_DIGITS, "%zu", count));
    for (size_t i = 0; i < count; i++) {
        struct client_digest digest = digest_client(translated, i, secret);
        lg_redis_write_key_suffix(
            stpcpy(end, prefix),
            &(struct check){.client = &digest, .scope = translated->checks[i].scope});
        end = add_argument(command, end, strlen(prefix) + REDIS_KEY_SUFFIX_SIZE);
    }
    end = add_argument(command, end, lg_redis_write_decision(end, translated->checks, count, true));
    char *long_keys = end;
    for (size_t i = 0; i < count; i++) {
        uint32_t number = htole32((uint32_t)i + 1);
        if (lg_redis_may_be_long(&translated->checks[i]))
            end = mempcpy(end, &number, sizeof number);
    }
    add_argument(command, long_keys, (size_t)(end - long_keys));
}

lg_status lg_redis_prepare(const lg_redis_config *config, lg_request *request,
                           lg_redis_command *command) {
    lg_redis_config own = LG_REDIS_CONFIG_INIT;
    struct translated_request translated;
    lg_status status = command ? lg_translate_request(request, &translated) : LG_ERROR_ARGUMENT;
    if (status == LG_OK && config)
        status = lg_struct_read(&own, sizeof own, FIRST_REDIS_CONFIG_SIZE, config, config->size);
    if (status != LG_OK)
        return status;
    const char *prefix = own.prefix ? own.prefix : "lifeguard";
    if (strlen(prefix) > LONGEST_PREFIX || strpbrk(prefix, "{}"))
        return LG_ERROR_PREFIX;
    unsigned char secret[32] = {0};
    struct span text = span_trim(span_of(own.secret ? own.secret : ""));
    if (text.size > 0)
        crypto_generichash(secret, sizeof secret, (const unsigned char *)text.data, text.size, NULL,
                           0);
    write_command(&translated, prefix, secret, command);
    request->lease = translated.lease;
    return LG_OK;
}

lg_status lg_redis_read(const lg_request *request, const void *reply, size_t reply_size,
                        lg_decision *decision, lg_decision *each, size_t each_stride) {
    struct translated_request translated;
    lg_status status = reply ? lg_translate_request(request, &translated) : LG_ERROR_ARGUMENT;
    if (status == LG_OK)
        status = lg_validate_results(decision, each, each_stride);
    if (status == LG_OK)
        status = lg_read_callers_clock(translated.store, &translated.call);
    if (status != LG_OK)
        return status;
    struct script_reply rest = {reply, reply_size};
    struct remote_counter counters[LG_MAX_CHECKS];
    const struct store_call *call = &translated.call;
    int64_t redis_time_us;
    if (!lg_redis_read_time(&rest, &redis_time_us) ||
        lg_redis_read_decision(&rest, call->checks, counters, call->count) || rest.size > 0)
        return LG_ERROR_REPLY;
    struct memory_store *memory = translated.store->memory;
    for (size_t i = 0; memory && i < call->count; i++)
        lg_table_sync_counter(memory->table, &call->checks[i], counters[i],
                              call->has_time ? call->time_us : memory_store_now(memory));
    translated.is_from_redis = true;
    lg_report_request(&translated, decision, each, each_stride);
    return LG_OK;
}
