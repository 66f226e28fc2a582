/*
 * The bytes that identify a client are a series of parts. Each is a tag, a two-byte big-endian
 * length and a value. This encoding is hashed into stored fingerprints, so it must never change.
 */
#pragma once

#include "text/address.h"

#define PART_VALUE 'v'
#define PART_ADDRESS 'a'
#define PART_HEAD_SIZE 3
#define ADDRESS_PART_SIZE (PART_HEAD_SIZE + sizeof(struct address) + 1)

static inline void write_part_head(char head[PART_HEAD_SIZE], char tag, size_t size) {
    head[0] = tag;
    head[1] = (char)(size >> 8);
    head[2] = (char)size;
}

static inline void write_address_part(char part[ADDRESS_PART_SIZE], struct range range) {
    write_part_head(part, PART_ADDRESS, ADDRESS_PART_SIZE - PART_HEAD_SIZE);
    memcpy(part + PART_HEAD_SIZE, &range.first, sizeof range.first);
    part[ADDRESS_PART_SIZE - 1] = (char)range.prefix;
}
