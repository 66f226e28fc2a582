/* The library's version and error messages. */
#include "lifeguard.h"

static const char *const MESSAGES[] = {
    [LG_OK] = "no error",
    [LG_ERROR_ARGUMENT] = "a required argument is NULL, or a timeout is negative",
    [LG_ERROR_SIZE] = "a struct's size or stride is not set, or it uses fields of a later version",
    [LG_ERROR_MEMORY] = "out of memory",
    [LG_ERROR_RANDOM] = "the system gave no random bytes",
    [LG_ERROR_MEMORY_CAP] = "the memory cap must be from 64 KiB to 1 TiB",
    [LG_ERROR_ALGORITHM] = "the algorithm is unknown",
    [LG_ERROR_AMOUNT] = "a count, burst or cost must be from 0 to 1,000,000,000,000",
    [LG_ERROR_LOG_COUNT] = "a sliding_log's count must be from 0 to 10,000",
    [LG_ERROR_PERIOD] = "the period must be from 1 ms to 366 days",
    [LG_ERROR_BURST] = "a leaky bucket needs a burst, and a window takes none",
    [LG_ERROR_DRAIN_TIME] = "a full bucket must drain within 100 years",
    [LG_ERROR_CLOCK] = "the clock must give a time from 0 to 2^53 - 1 microseconds",
    [LG_ERROR_CHECKS] = "checks must share one store, and number 1 to 64 when all or none",
    [LG_ERROR_FILE] = "the file cannot be opened or mapped",
    [LG_ERROR_DISK_FULL] = "the disk is full, or the file would exceed a quota or a size limit",
    [LG_ERROR_NOT_A_STORE] = "the file is not a Lifeguard store; choose another path",
    [LG_ERROR_NEWER] =
        "the file has the format of a newer Lifeguard; upgrade, or choose another path",
    [LG_ERROR_TRUNCATED] = "the file is truncated; delete it to start again with no usage",
    [LG_ERROR_DAMAGED] = "the file is damaged; delete it to start again with no usage",
    [LG_ERROR_OTHER_LIBC] = "a program with another C library has the file open",
    [LG_ERROR_BUSY] = "the file stays locked by another process, which may be stopped",
    [LG_ERROR_INTERRUPTED] = "the wait was interrupted",
    [LG_ERROR_OPERATION] =
        "the operation is not for this kind of limit: slots are taken, renewed and released, and "
        "only other limits are charged, refunded or waited for",
    [LG_ERROR_DURATION] = "a hold must last from 0 to 366 days",
    [LG_ERROR_LEASE] = "the lease must be that of a decision that took a slot",
    [LG_ERROR_TEXT] = "write a whole number and a period in ms, s, m, h, d or w, such as "
                      "100/minute or 5/15m; a month is 30d",
    [LG_ERROR_SOURCE] = "the source must be given, ip or customer",
    [LG_ERROR_PROXIES] = "a trusted proxy is an address, a range such as 10.0.0.0/8, 'private' or "
                         "'cloudflare', and an IPv6 prefix is from 1 to 128",
    [LG_ERROR_STYLES] = "the header styles are x-ratelimit, and one of ietf-10 and ietf-06",
    [LG_ERROR_ROOM] = "the buffer is too small",
    [LG_ERROR_PREFIX] = "a prefix has up to 64 bytes, and no braces",
    [LG_ERROR_REPLY] =
        "Redis's reply is not a decision; the key may hold something else than a counter",
};

const char *lg_strerror(lg_status status) {
    return (size_t)status < sizeof MESSAGES / sizeof *MESSAGES ? MESSAGES[status] : "unknown error";
}

const char *lg_version(void) {
    return LG_VERSION;
}

int lg_version_number(void) {
    return LG_VERSION_NUMBER;
}
