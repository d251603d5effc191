#include "runtime.h"

#include <string.h>
#include <unistd.h>

static uint32_t hash = 2166136261u; /* FNV-1a */
static uint32_t random_state = 1;

static void print_hex(uint32_t number) {
    char line[9];
    for (int place = 7; place >= 0; place--, number >>= 4)
        line[place] = "0123456789abcdef"[number & 15];
    line[8] = '\n';
    if (write(1, line, sizeof line) != sizeof line)
        _exit(2);
}

void fail(unsigned line) {
    print_hex(line);
    _exit(1);
}

void digest(const void *bytes, size_t size) {
    for (const uint8_t *next = bytes; size--; next++)
        hash = (hash ^ *next) * 16777619u;
}

void digest_number(uint32_t number) { digest(&number, sizeof number); }

void digest_string(const char *text) { digest(text, strlen(text) + 1); }

int report(void) {
    print_hex(hash);
    return 0;
}

uint32_t next_random(void) {
    random_state ^= random_state << 13;
    random_state ^= random_state >> 17;
    random_state ^= random_state << 5;
    return random_state;
}

void sample_text(void *buffer, size_t size) {
    static const char words[8][8] = {"sensor ", "pump ", "is ", "open\n", "at ", "valve ", "low, "};
    char *next = buffer, *end = next + size;
    while (next < end) {
        uint32_t choice = next_random();
        const char *word = words[choice % 8];
        if (!*word)
            *next++ = '0' + (choice >> 8) % 64;
        while (*word && next < end)
            *next++ = *word++;
    }
}
