// Each of these only builds because LLVM inlines a call, and so learns of a constant.
#include <stdio.h>
void nobody_defines_this(void);
static int rotate(int x, int by) { asm("roll %1, %0" : "+r"(x) : "I"(by)); return x; }
static int has(int feature) { return 5 & feature; }
inline int no_external_definition(int x) { return x + 1; }
__attribute__((noinline)) int rotated(int x) { return rotate(x, 3) + rotate(x, 5); }
__attribute__((noinline)) int featured(int x) {
  if (has(2) || has(8)) nobody_defines_this();
  return x + has(4);
}
__attribute__((noinline)) int next(int x) { return no_external_definition(x); }
int main(int count, char **words) { printf("%d %d %d\n", rotated(count), featured(count), next(count)); }
