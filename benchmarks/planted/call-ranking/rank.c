#include "rank.h"

size_t rank(const struct entry *table, size_t n, const struct entry *entry, compare_fn *compare)
{
#ifdef FIXED
    compare = by_score;
#endif
    size_t ahead = 0;
    for (size_t i = 0; i < n; i++)
        ahead += compare(&table[i], entry) > 0;
    return ahead;
}
