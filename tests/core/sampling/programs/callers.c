// `callers SECONDS` spends a quarter of that CPU time under each of four functions, and next to
// none in those functions themselves.

#include "spin.h"
#include <fcntl.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define FUNCTION __attribute__((noinline)) void
static char from[1 << 16], to[1 << 16];
static volatile size_t size = sizeof from;
static volatile double number = 1.7;
static char *volatile escaped;

FUNCTION leaf(void) {
  for (int i = 0; i < 1000000; i++)
    __asm__ volatile("");
}

// An array of variable size makes its frame depend on rbp.
FUNCTION with_array(void) {
  char array[size / 1024];
  escaped = array;
  leaf();
  escaped = NULL;
}

FUNCTION descends(double seconds) { FOR_SECONDS(seconds) with_array(); }

FUNCTION copies(double seconds) {
  FOR_SECONDS(seconds) for (int i = 0; i < 500; i++) escaped = memcpy(to, from, size);
}

FUNCTION raises(double seconds) {
  FOR_SECONDS(seconds) for (int i = 0; i < 50000; i++) number = pow(1.1 + i, 1.3);
}

FUNCTION reads(double seconds) {
  int zeros = open("/dev/zero", O_RDONLY);
  FOR_SECONDS(seconds) for (int i = 0; i < 200; i++) read(zeros, from, size);
}

int main(int count, char **arguments) {
  double quarter = atof(arguments[1]) / 4;
  descends(quarter);
  copies(quarter);
  raises(quarter);
  reads(quarter);
  return 0;
}
