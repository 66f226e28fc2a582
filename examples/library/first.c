#include <lifeguard.h>
#include <stdio.h>

int main(void) {
    lg_limit_config config = {sizeof config, .name = "api", .count = 3, .period_us = LG_MINUTE};
    lg_decision decision = LG_DECISION_INIT;
    lg_store *store;
    lg_limit *limit;
    if (lg_store_new(NULL, &store) != LG_OK || lg_limit_new(store, &config, &limit) != LG_OK)
        return 1;
    for (int i = 0; i < 4 && lg_take(limit, "alice", 5, 1, &decision) == LG_OK; i++)
        printf("%s, retry in %.0f s\n", decision.allowed ? "allowed" : "refused",
               (double)decision.retry_after_us / LG_SECOND);
    lg_limit_free(limit);
    lg_store_free(store);
}
