// The label may be defined once, so `mark` must not be inlined twice.
#include <stdio.h>
int total;
static int scale(int x) { return x * 3 + total; }
static void mark(int x) {
  total += scale(x) + scale(x + total);
  printf("%d %d\n", total, x);
  asm volatile("the_only_mark: nop");
  printf("%d\n", total ^ x);
}
int main(int count, char **words) { mark(count); mark(count + 7); mark(total); }
