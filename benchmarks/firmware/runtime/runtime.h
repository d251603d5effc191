/* What every driver shares: checks, a digest of its results, and sample input. */
#ifndef RUNTIME_H
#define RUNTIME_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Unlike assert, this stays under NDEBUG. */
#define CHECK(condition) ((condition) ? (void)0 : fail(__LINE__))

/* Print the number of the driver's line that failed, in hexadecimal, and exit with status 1. */
__attribute__((noreturn)) void fail(unsigned line);

void digest(const void *bytes, size_t size);
void digest_number(uint32_t number);
void digest_string(const char *text);

/* Print the digest, and return the exit status. */
int report(void);

/* The next number of a fixed pseudo-random sequence. */
uint32_t next_random(void);

/* Fill a buffer with words, which compress about as well as a log does. */
void sample_text(void *buffer, size_t size);

#ifdef __cplusplus
}
#endif
#endif
