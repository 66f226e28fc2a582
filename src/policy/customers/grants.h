/*
 * The balances of all customers who have had a grant, as threads share them. Workers note each
 * overage that they see. The thread that keeps the records publishes those, and brings in what
 * other nodes have published.
 */
#pragma once

#include <stdatomic.h>

#include "policy/customers/balance.h"
#include "text/span.h"

struct grant_books;

/* One customer's balance under one rule. It lasts as long as the books. */
struct grant_book;

struct grant_books *grant_books_new(void);
void grant_books_free(struct grant_books *books);

/* Returns the name of a book, to be freed. A rule that changes its currency gets new books. */
char *grant_book_name(const char *rule, const char *currency, struct span customer);

bool grant_books_are_empty(const struct grant_books *books);
/* Returns NULL if there has never been such a grant. */
struct grant_book *grant_book_find(struct grant_books *books, const char *name);

uint64_t grant_book_granted(struct grant_book *book, int64_t now_us);

/*
 * `is_in_memory` says that the counter is not in Redis, and so may have been lost in a restart.
 * Returns the overage, and when the grant that paid for the last of it expires.
 */
struct grant grant_book_observe(struct grant_book *book, struct observation seen,
                                bool is_in_memory);

/* For a refund of what grants paid for in a period that has ended, which no counter can show. */
void grant_book_give_back(struct grant_book *book, struct grant grant, int64_t now_us);

/* The rest is for the thread that keeps the records. */

/* Takes over a balance from the records. What this node has not yet published is applied to it. */
void grant_books_put(struct grant_books *books, const char *name, struct balance balance);

/* The second empties the books that have not been put since the first. */
void grant_books_begin_load(struct grant_books *books);
void grant_books_end_load(struct grant_books *books);

struct book_copy {
    struct grant_book *book;
    const char *name;
    struct balance balance;
    uint64_t observations; /* how many the book had had */
    uint64_t given_back;   /* what has been added to the balance for grant_book_give_back() */
};

/* Returns a copy, which the caller frees. */
struct balance grant_book_balance(struct grant_book *book);

/* Returns a new array of struct book_copy: of every book, or of those with news to publish. */
GArray *grant_books_copy(struct grant_books *books, bool only_unpublished);

/* Call it once the copy is in the records, and before it is read back. */
void grant_book_published(const struct book_copy *copy);
