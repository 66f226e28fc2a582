/*
 * Runs checks from standard input against the memory store, for comparison with the model. A line
 * is a time, a number of checks, and for each: operation algorithm count capacity period client
 * cost charged_at. The answer is a line of: allowed remaining retry reset delay at, for each.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "memory/table.h"

static int64_t number(char **text) {
    return strtoll(*text, text, 10);
}

static void read_check(char **text, struct check *check, int64_t *client) {
    *check = (struct check){.max_delay_us = LG_NEVER, .client = client};
    check->client_size = sizeof *client;
    check->operation = (enum operation)number(text);
    check->rate.algorithm = (enum algorithm)number(text);
    check->rate.count = (uint64_t)number(text);
    check->rate.capacity = (uint64_t)number(text);
    check->rate.period_us = number(text);
    *client = number(text);
    check->cost = (uint64_t)number(text);
    check->charged_at_us = number(text);
    check->scope = lg_scope("", 0, check->rate.algorithm, check->rate.period_us);
}

int main(void) {
    struct table *table;
    if (lg_table_new(TABLE_DEFAULT_CAP, &table) != LG_OK)
        return 1;
    char line[4096];
    while (fgets(line, sizeof line, stdin)) {
        char *text = line;
        int64_t now_us = number(&text);
        size_t count = (size_t)number(&text);
        struct check checks[8];
        int64_t clients[8];
        for (size_t i = 0; i < count; i++)
            read_check(&text, &checks[i], &clients[i]);
        lg_table_run(table, checks, count, now_us);
        for (size_t i = 0; i < count; i++) {
            const struct verdict *v = &checks[i].verdict;
            printf("%d %" PRIu64 " %" PRId64 " %" PRId64 " %" PRId64 " %" PRId64 " ", v->allowed,
                   v->remaining, v->retry_after_us, v->reset_after_us, v->delay_us, v->at_us);
        }
        putchar('\n');
    }
    lg_table_free(table);
    return 0;
}
