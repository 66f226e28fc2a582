#include "http/write.h"

#include <glib.h>
#include <time.h>

void http_add_status_line(struct buffer *out, int status, struct span reason) {
    buffer_add(out, SPAN("HTTP/1.1 "));
    buffer_add_number(out, (uint64_t)status);
    buffer_add_char(out, ' ');
    buffer_add(out, reason);
    buffer_add(out, CRLF);
}

struct span http_reason(int status) {
    static const struct {
        int status;
        struct span reason;
    } REASONS[] = {
        {200, SPAN_INIT("OK")},
        {429, SPAN_INIT("Too Many Requests")},
        {400, SPAN_INIT("Bad Request")},
        {401, SPAN_INIT("Unauthorized")},
        {403, SPAN_INIT("Forbidden")},
        {404, SPAN_INIT("Not Found")},
        {405, SPAN_INIT("Method Not Allowed")},
        {408, SPAN_INIT("Request Timeout")},
        {409, SPAN_INIT("Conflict")},
        {413, SPAN_INIT("Content Too Large")},
        {415, SPAN_INIT("Unsupported Media Type")},
        {431, SPAN_INIT("Request Header Fields Too Large")},
        {501, SPAN_INIT("Not Implemented")},
        {502, SPAN_INIT("Bad Gateway")},
        {503, SPAN_INIT("Service Unavailable")},
        {504, SPAN_INIT("Gateway Timeout")},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(REASONS); i++)
        if (REASONS[i].status == status)
            return REASONS[i].reason;
    return SPAN("");
}

void http_add_date(struct buffer *out) {
    static _Thread_local time_t formatted_at;
    static _Thread_local char line[48];
    static _Thread_local size_t size;
    time_t now = time(NULL);
    if (now != formatted_at) {
        struct tm parts;
        formatted_at = now;
        /* The names are English because the program never sets LC_TIME. */
        size = strftime(line, sizeof line, "Date: %a, %d %b %Y %H:%M:%S GMT\r\n",
                        gmtime_r(&now, &parts));
    }
    buffer_add(out, (struct span){line, size});
}

void http_add_chunk(struct buffer *out, struct span payload) {
    if (payload.size == 0)
        return;
    char line[24];
    g_snprintf(line, sizeof line, "%zx\r\n", payload.size);
    buffer_add_text(out, line);
    buffer_add(out, payload);
    buffer_add(out, CRLF);
}

void http_add_last_chunk(struct buffer *out, struct span trailers) {
    buffer_add(out, SPAN("0\r\n"));
    buffer_add(out, trailers);
    buffer_add(out, CRLF);
}
