/* One customer, from the policy's files or from the records. It never changes once it is in use. */
#pragma once

#include <glib.h>
#include <stdatomic.h>

#include "core/rate.h"
#include "text/span.h"

#define MAX_BILLING_DAY 31
#define KEY_DIGEST_PREFIX "sha256:"

/* The part of a rule's limit that a plan or customer may override. The period stays the same. */
struct allowance {
    bool unlimited;
    uint64_t count;
    uint64_t capacity;
};

enum limit_kind { LIMIT_OF_RATE, LIMIT_OF_QUOTA, LIMIT_OF_SLOTS };

/* A record outlives the policy that it was made under, so this says what its numbers count. */
struct override {
    const char *rule;
    struct allowance allowance;
    int64_t period_us; /* 0 for slots */
    enum limit_kind kind;
    char currency[4];
};

struct overrides {
    struct override *items; /* sorted by rule */
    size_t count;
};

/* The SHA-256 of an API key, which is all that is kept of it. */
struct key_digest {
    unsigned char bytes[32];
};

struct customer {
    const char *name;
    const char *plan; /* may be NULL */
    GTimeZone *zone;  /* may be NULL; the customer holds no reference to it */
    struct overrides limits;
    const struct key_digest *keys;
    uint32_t key_count;
    uint8_t billing_day;  /* 0 if it is not set */
    bool is_counted;      /* it has `references`; otherwise it lasts as long as its policy */
    uint16_t load_number; /* see registry_begin_load() */
    atomic_uint references;
};

/* Copies the customer and all that it points to into one block, with one reference. */
struct customer *customer_copy(const struct customer *fields);

/* These two accept NULL, and do nothing to a customer of the policy. */
const struct customer *customer_ref(const struct customer *customer);
void customer_unref(const struct customer *customer);

typedef const struct customer customer_ref_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(customer_ref_t, customer_unref)

void overrides_sort(struct overrides limits);
/* Returns NULL if the rule is not overridden. */
const struct override *override_for(struct overrides limits, const char *rule);

struct key_digest key_digest_of(struct span key);

/* Reads an API key, or its "sha256:" digest. Returns NULL, or an error that does not quote it. */
const char *key_digest_read(struct span text, struct key_digest *digest);

struct key_digest_text {
    char text[sizeof KEY_DIGEST_PREFIX + 2 * sizeof(struct key_digest)];
};

struct key_digest_text key_digest_format(const struct key_digest *digest);

/* For a table whose keys point to digests. */
guint key_digest_hash(gconstpointer digest);
gboolean key_digests_equal(gconstpointer a, gconstpointer b);
