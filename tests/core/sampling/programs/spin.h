// Spends a given time, by the thread's own CPU clock, in the function that uses it.

#include <time.h>

static inline double cpu_seconds(void) {
  struct timespec time;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return time.tv_sec + time.tv_nsec / 1e9;
}

#define FOR_SECONDS(seconds) for (double end = cpu_seconds() + (seconds); cpu_seconds() < end;)
#define SPIN(seconds)                                                                              \
  FOR_SECONDS(seconds)                                                                             \
  for (int i = 0; i < 2000000; i++)                                                                \
  __asm__ volatile("")
