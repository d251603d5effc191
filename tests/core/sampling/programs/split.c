// `split MODE SECONDS` spends three quarters of that CPU time in `hot`, and one in `cold`.

#include "spin.h"
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { THREADS = 6 };
void hot(double seconds);
static double total;

__attribute__((noinline)) static void cold(double seconds) { SPIN(seconds); }

static void *work(void *unused) {
  hot(total * 0.75 / THREADS);
  return unused;
}

static void touch_new_pages(void) {
  enum { SIZE = 1 << 20 };
  volatile char *pages = mmap(0, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  for (int i = 0; i < SIZE; i += 4096)
    pages[i] = 1;
  munmap((void *)pages, SIZE);
}

int main(int count, char **arguments) {
  const char *mode = arguments[1];
  total = atof(arguments[2]);
  if (!strcmp(mode, "plain")) {
    hot(total * 0.75);
  } else if (!strcmp(mode, "threads")) { // They share the cores, and `cold` has one to itself.
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
      pthread_create(&threads[i], NULL, work, NULL);
    for (int i = 0; i < THREADS; i++)
      pthread_join(threads[i], NULL);
  } else if (!strcmp(mode, "fork")) {
    if (fork() == 0) {
      hot(total * 0.75);
      return 0;
    }
    wait(NULL);
  } else if (!strcmp(mode, "faults")) { // Here the kernel takes the place of `hot`.
    FOR_SECONDS(total * 0.75) touch_new_pages();
  } else if (!strcmp(mode, "exec")) {
    hot(total * 0.75);
    execl(arguments[3], arguments[3], "cold", arguments[2], NULL);
#ifdef DLOPEN
  } else if (!strcmp(mode, "dlopen")) { // Each library takes the address of the one before.
    for (int i = 3; i < count; i++) {
      void *library = dlopen(arguments[i], RTLD_NOW);
      ((void (*)(double))dlsym(library, "hot"))(total * 0.75 / (count - 3));
      dlclose(library);
    }
#endif
  }
  cold(total * 0.25);
  return 0;
}
