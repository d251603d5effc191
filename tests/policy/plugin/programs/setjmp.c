#include <setjmp.h>
#include <stdio.h>
static jmp_buf back;
static long mix(long a, long b) { return a * 31 + (b ^ a >> 3); }
static void fall(int depth, long *sum) {
  *sum = mix(*sum, depth);
  if (depth == 0) longjmp(back, 1 + (*sum & 7));
  fall(depth - 1, sum);
}
static long guarded(long a, long b, long c) {
  static long sum;
  volatile int tries = 0;
  long x = mix(a, b), y = mix(b, c), z = mix(c, a);
  if (setjmp(back) < 9 && ++tries < 4) fall(5 + tries, &sum);
  return mix(x, y) + mix(z, sum) + tries;
}
int main(int count, char **words) { printf("%ld %ld\n", guarded(count, 2, 3), guarded(4, count, 6)); }
