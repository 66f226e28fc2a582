/* Prints a report as text for a terminal. */
#include "replay/replay.h"
#include "replay/report_json.h"

#define MAX_LISTED 10

static int column_width(const json_t *rows, const char *name, size_t max_rows, const char *title) {
    size_t width = strlen(title);
    for (size_t i = 0; i < MIN(json_array_size(rows), max_rows); i++)
        width = MAX(width, strlen(text_of(json_array_get(rows, i), name)));
    return (int)width;
}

static struct phrase counted(uint64_t count, const char *word) {
    struct phrase phrase;
    g_snprintf(phrase.text, sizeof phrase.text, "%s %s%s", number_phrase(count).text, word,
               count == 1 ? "" : "s");
    return phrase;
}

static void print_totals(const json_t *report, FILE *out) {
    uint64_t requests = count_of(report, "requests");
    fprintf(out, "%s requests, from %s to %s.\n%s allowed, %s refused (%s).\n",
            COUNT_TEXT(report, "requests"), text_of(report, "first"), text_of(report, "last"),
            COUNT_TEXT(report, "allowed"), COUNT_TEXT(report, "refused"),
            share_phrase(count_of(report, "refused"), requests).text);
    if (count_of(report, "shadow_refused"))
        fprintf(out, "Rules in shadow would refuse %s more (%s).\n",
                COUNT_TEXT(report, "shadow_refused"),
                share_phrase(count_of(report, "shadow_refused"), requests).text);
    if (count_of(report, "invalid"))
        fprintf(out, "%s would get a 400 or 401, as their key is missing or in doubt.\n",
                COUNT_TEXT(report, "invalid"));
}

static void print_rules(const json_t *rules, FILE *out) {
    int width = column_width(rules, "name", SIZE_MAX, "RULE");
    fprintf(out, "\n%-*s %11s %11s %19s  LIMIT\n", width, "RULE", "ALLOWED", "REFUSED",
            "CLIENTS REFUSED");
    for (size_t i = 0; i < json_array_size(rules); i++) {
        const json_t *rule = json_array_get(rules, i);
        bool is_left_out = text_of(rule, "left_out") && !count_of(rule, "clients");
        g_autofree char *clients = g_strdup_printf("%s of %s", COUNT_TEXT(rule, "refused_clients"),
                                                   COUNT_TEXT(rule, "clients"));
        fprintf(out, "%-*s %11s %11s %19s  %s%s\n", width, text_of(rule, "name"),
                is_left_out ? "-" : COUNT_TEXT(rule, "allowed"),
                is_left_out ? "-" : COUNT_TEXT(rule, "refused"), is_left_out ? "left out" : clients,
                text_of(rule, "limit"),
                json_is_true(json_object_get(rule, "shadow")) ? " (shadow)" : "");
    }
    for (size_t i = 0; i < json_array_size(rules); i++) {
        const json_t *delays = json_object_get(json_array_get(rules, i), "delays");
        if (count_of(json_array_get(rules, i), "overruled"))
            fprintf(out, "Rule '%s' has room for %s more, which another rule refuses.\n",
                    text_of(json_array_get(rules, i), "name"),
                    COUNT_TEXT(json_array_get(rules, i), "overruled"));
        if (delays)
            fprintf(out, "Rule '%s' queues %s requests, for %s ms on average and %s ms at most.\n",
                    text_of(json_array_get(rules, i), "name"), COUNT_TEXT(delays, "requests"),
                    COUNT_TEXT(delays, "mean_ms"), COUNT_TEXT(delays, "longest_ms"));
    }
}

static void print_rejections(const json_t *rejections, FILE *out) {
    for (size_t i = 0; i < json_array_size(rejections); i++) {
        const json_t *each = json_array_get(rejections, i);
        g_autofree char *cause = text_of(each, "rule")
                                     ? g_strdup_printf("Rule '%s'", text_of(each, "rule"))
                                     : g_strdup("The policy");
        fprintf(out, "%s answers %s to %s from %s: %s\n", cause, COUNT_TEXT(each, "status"),
                counted(count_of(each, "requests"), "request").text,
                counted(count_of(each, "client_count"), "client").text, text_of(each, "message"));
    }
}

static void print_clients(const json_t *clients, FILE *out) {
    int width = column_width(clients, "rule", MAX_LISTED, "RULE");
    fprintf(out, "\nMost refused:\n%9s %9s  %-20s  %-20s  %-*s  CLIENT\n", "REFUSED", "ALLOWED",
            "FIRST", "LAST", width, "RULE");
    for (size_t i = 0; i < MIN(json_array_size(clients), MAX_LISTED); i++) {
        const json_t *client = json_array_get(clients, i);
        fprintf(out, "%9s %9s  %s  %s  %-*s  %s\n", COUNT_TEXT(client, "refused"),
                json_is_null(json_object_get(client, "allowed")) ? "-"
                                                                 : COUNT_TEXT(client, "allowed"),
                text_of(client, "first"), text_of(client, "last"), width, text_of(client, "rule"),
                text_of(client, "key"));
    }
}

static void print_changed_clients(const char *title, const char *direction, const json_t *group,
                                  FILE *out) {
    const json_t *clients = json_object_get(group, "clients");
    if (json_array_size(clients) == 0)
        return;
    fprintf(out, "\n%s: %s, with %s %s refusals.\n%9s %9s  CLIENT\n", title,
            counted(count_of(group, "client_count"), "client").text, COUNT_TEXT(group, "requests"),
            direction, "BEFORE", "NOW");
    for (size_t i = 0; i < MIN(json_array_size(clients), MAX_LISTED); i++) {
        const json_t *client = json_array_get(clients, i);
        fprintf(out, "%9s %9s  %s\n", COUNT_TEXT(client, "refused_before"),
                COUNT_TEXT(client, "refused"), text_of(client, "key"));
    }
}

static void print_changes(const char *before, const json_t *changes, FILE *out) {
    uint64_t old = count_of(changes, "refused_before");
    uint64_t new = count_of(changes, "refused");
    fprintf(out, "\n%s%s %s refused: %s before, and %s now.\n", before,
            number_phrase(new < old ? old - new : new - old).text, new < old ? "fewer" : "more",
            number_phrase(old).text, number_phrase(new).text);
    if (json_object_get(changes, "unlisted"))
        fputs("So many clients are refused that only the most refused are compared.\n", out);
    print_changed_clients("Refused for the first time", "more",
                          json_object_get(changes, "first_time"), out);
    print_changed_clients("Refused more often", "more", json_object_get(changes, "more_often"),
                          out);
    print_changed_clients("Freed", "fewer", json_object_get(changes, "freed"), out);
}

void report_print_caveats(const json_t *report, FILE *out) {
    size_t index;
    const json_t *each;
    json_array_foreach(json_object_get(report, "rules"), index, each) {
        if (text_of(each, "left_out"))
            fprintf(out, "Rule '%s' is left out: %s.\n", text_of(each, "name"),
                    text_of(each, "left_out"));
    }
    json_array_foreach(json_object_get(report, "warnings"), index, each) {
        fprintf(out, "%s\n", json_string_value(each));
    }
    if (count_of(report, "skipped_lines"))
        fprintf(out, "Lines skipped: %s.\n", COUNT_TEXT(report, "skipped_lines"));
    json_array_foreach(json_object_get(report, "skipped"), index, each) {
        fprintf(out, "  %s:%" G_GUINT64_FORMAT ": %s%s%s\n", text_of(each, "file"),
                count_of(each, "line"), text_of(each, "problem"),
                *text_of(each, "text") ? ": " : "", text_of(each, "text"));
    }
}

void report_print(const json_t *report, FILE *out) {
    const json_t *against = json_object_get(report, "against");
    print_totals(report, out);
    report_print_caveats(report, out);
    if (against)
        print_changes("", against, out);
    if (json_object_get(against, "with_shadow"))
        print_changes("With the rules in shadow mode, ", json_object_get(against, "with_shadow"),
                      out);
    print_rules(json_object_get(report, "rules"), out);
    print_rejections(json_object_get(report, "rejections"), out);
    if (json_array_size(json_object_get(report, "clients")) > 0)
        print_clients(json_object_get(report, "clients"), out);
}
