#include <stddef.h>
#include <stdint.h>

static const uint64_t BASE = 0x9e3779b97f4a7c15;

uint64_t fingerprint(const uint32_t *words, size_t n)
{
    uint64_t hash = 0;
    size_t i = 0;
#ifdef FIXED
    const uint64_t stride = BASE * BASE * BASE * BASE;
    uint64_t a = 0, b = 0, c = 0, d = 0;
    for (; i + 4 <= n; i += 4) {
        a = a * stride + words[i];
        b = b * stride + words[i + 1];
        c = c * stride + words[i + 2];
        d = d * stride + words[i + 3];
    }
    hash = ((a * BASE + b) * BASE + c) * BASE + d;
#endif
    for (; i < n; i++)
        hash = hash * BASE + words[i];
    return hash;
}
