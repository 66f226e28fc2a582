/*
 * Tells a flood of frames from a busy client. Each frame that a client sends, unless it carries a
 * body, spends one from an allowance. The allowance grows with time, and with each frame of a
 * response, since a client may answer that with a window update, a ping or its next request. One
 * rule thus covers resets, pings, settings, priorities, empty frames and endless headers.
 *
 * It reads the frames' headers itself, because nghttp2 does not report the frames that it ignores.
 */
#pragma once

#include "text/span.h"

#define HTTP2_FRAME_HEADER_SIZE 9

struct flood_guard {
    int64_t allowance;
    int64_t refilled_at_us;
    int64_t head_began_us; /* 0 unless a block of headers has begun and not ended */
    size_t to_skip;        /* what is left of the preface, or of the present frame's payload */
    size_t header_size;    /* of what has arrived of the next frame's header */
    unsigned char header[HTTP2_FRAME_HEADER_SIZE];
    bool frame_ends_head;
};

void flood_guard_begin(struct flood_guard *guard, int64_t now_us);

/* Give it all of the client's input, in order. Returns false once the allowance is spent. */
bool flood_guard_admits(struct flood_guard *guard, struct span input, int64_t now_us);

void flood_guard_note_response_frame(struct flood_guard *guard, size_t size);
