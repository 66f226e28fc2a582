/* Shares a limit through Redis, with hiredis. The arguments are Redis's port and a key. */
#include <hiredis/hiredis.h>
#include <lifeguard.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static lg_status take_shared(redisContext *redis, const lg_limit *limit, const char *key,
                             lg_decision *decision) {
    lg_check check = {limit, key, strlen(key), 1};
    lg_request request = LG_REQUEST_INIT;
    request.checks = &check;
    request.count = 1;
    lg_redis_command command;
    lg_status status = lg_redis_prepare(NULL, &request, &command);
    if (status != LG_OK)
        return status;
    redisReply *reply =
        redisCommandArgv(redis, (int)command.count, command.arguments, command.sizes);
    if (reply && reply->type == REDIS_REPLY_STRING)
        status = lg_redis_read(&request, reply->str, reply->len, decision, NULL, 0);
    else
        status = lg_run(&request, decision, NULL, 0);
    freeReplyObject(reply);
    return status;
}

int main(int count, char **arguments) {
    lg_limit_config config = {sizeof config, .name = "api"};
    lg_decision decision = LG_DECISION_INIT;
    lg_store *store;
    lg_limit *limit;
    if (count != 3 || lg_limit_parse("2/hour", &config) != LG_OK ||
        lg_store_new(NULL, &store) != LG_OK || lg_limit_new(store, &config, &limit) != LG_OK)
        return 1;
    redisContext *redis = redisConnect("127.0.0.1", (int)strtol(arguments[1], NULL, 10));
    if (redis && take_shared(redis, limit, arguments[2], &decision) == LG_OK)
        printf("%s by %s\n", decision.allowed ? "allowed" : "refused",
               decision.is_from_redis ? "Redis" : "this process");
    redisFree(redis);
    lg_limit_free(limit);
    lg_store_free(store);
}
