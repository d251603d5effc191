#include <stddef.h>

struct entry {
    int score, player;
};

typedef int compare_fn(const struct entry *, const struct entry *);

static inline int by_score(const struct entry *a, const struct entry *b)
{
    return a->score - b->score;
}

/* Counts the entries of the table that come after the given one. */
size_t rank(const struct entry *table, size_t n, const struct entry *entry, compare_fn *compare);
