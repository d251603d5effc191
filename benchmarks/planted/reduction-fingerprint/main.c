/* Takes a polynomial hash of a page after every edit. Planted: the hash is one serial chain of
   integer multiplications and additions. */
#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>

enum { WORDS = 4096, EDITS = 100000 };

uint64_t fingerprint(const uint32_t *words, size_t n);

static uint32_t page[WORDS];

int main(void)
{
    for (uint32_t i = 0; i < WORDS; i++)
        page[i] = i * i * 2654435761u;

    uint64_t checksum = 0;
    for (uint32_t edit = 0; edit < EDITS; edit++) {
        page[edit * 37 % WORDS] += edit;
        checksum ^= fingerprint(page, WORDS);
    }
    printf("%016" PRIx64 "\n", checksum);
    return 0;
}
