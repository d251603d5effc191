// A large frame is reached through small functions, each of which a policy may want to inline.
#include <stdio.h>
#include <string.h>
struct big { char bytes[20000]; } kept;
__attribute__((noinline)) int by_value(struct big copy) { return copy.bytes[7]; }
static int pass(int n) { kept.bytes[7] = n; return by_value(kept); }
static void show(char *text) { puts(text); puts(text + 1); puts(text + 2); }
static void leaf(int n) { char text[30000]; snprintf(text, sizeof text, "at %d", n); show(text); }
static void wrapper(int n) { leaf(n); leaf(n + pass(n) + pass(n + 1)); }
// It may be part of a recursion that spans files.
int (*volatile again)(int);
int walk(int n) {
  if (!n) { wrapper(n); wrapper(n + 1); return 0; }
  return again(n - 1) + 1;
}
int main(int count, char **words) { again = walk; printf("%d\n", walk(5000 * count)); }
