// Makes a system call after every few microseconds of computing.

#include <sys/syscall.h>
#include <unistd.h>

__attribute__((noinline)) void compute(void) {
  for (volatile int i = 0; i < 3000; i++) {
  }
}

int main(void) {
  for (int i = 0; i < 250000; i++) {
    compute();
    syscall(SYS_getppid);
  }
}
