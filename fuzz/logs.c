/* Fuzzes the access log parser, and matches each parsed request against the policy. */
#include "logs/parser.h"
#include "support.h"

void fuzz(struct span input) {
    g_autofree struct parser *parser = g_new0(struct parser, 1);
    struct engine *engine = engine_new(NULL, NULL, 0);
    engine_set_policy(engine, fuzz_policy());
    struct admission admission = {0};
    while (input.size > 0) {
        const char *problem;
        if (parser_read(parser, span_cut(&input, '\n'), &problem) != LINE_ENTRY)
            continue;
        g_autofree struct log_entry *entry = entry_copy(&parser->entry, &(struct spare_entries){0});
        g_assert_true(entry->time_us >= 0 && entry->time_us <= MAX_TIME &&
                      entry->status < STATUS_LIMIT);
        struct logged logged;
        struct request request;
        entry_describe(entry, &request, &logged);
        admission_begin(&admission, engine);
        if (!entry_is_call(entry))
            admission_request_head(&admission, &request);
        g_assert_true(admission.phase != ADMISSION_NEEDS_BODY);
        admission_finish(&admission, 0);
    }
    admission_free(&admission);
    engine_free(engine);
    parser_clear(parser);
}
