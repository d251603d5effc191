"""Programs with known problems get the advice that names them, and sound loops get none."""

import pytest

KERNELS = """\
#include <math.h>
#include <stddef.h>
#include <string.h>
struct bytes { size_t count; unsigned char *data; };
void brighten(struct bytes *b) {
  for (size_t i = 0; i < b->count; i++)
    b->data[i]++;
}
float dot(const float *a, const float *b, int n) {
  float sum = 0;
  for (int i = 0; i < n; i++)
    sum += a[i] * b[i];
  return sum;
}
unsigned buckets(const unsigned *a, unsigned size, int n) {
  unsigned sum = 0;
  for (int i = 0; i < n; i++)
    sum += a[i] % size;
  return sum;
}
int weigh(int);
int total(const unsigned *a, int n) {
  int sum = 0;
  for (int i = 0; i < n; i++)
    sum += weigh(a[i]);
  return sum;
}
void smooth(unsigned *signal, int n) {
  unsigned state[28] = {0};
  for (int i = 0; i < n; i++) {
    unsigned value = signal[i];
#pragma GCC unroll 28
    for (int k = 0; k < 28; k++)
      value = state[k] = (state[k] + value) >> 1;
    signal[i] = value;
  }
}
void roots(float *a, int n) {
  for (int i = 0; i < n; i++)
    a[i] = sqrtf(a[i]);
}
void running(float *restrict out, const float *restrict a, int n) {
  float sum = 0;
  for (int i = 0; i < n; i++)
    out[i] = sum += a[i];
}
int find(const unsigned *a, unsigned wanted) {
  int i = 0;
  while (a[i] != wanted)
    i++;
  return i;
}
"""
MAIN = """\
#include "workload.h"
enum { N = 2048 };
struct bytes { size_t count; unsigned char *data; };
void brighten(struct bytes *), smooth(unsigned *, int), roots(float *, int), running(float *, const float *, int);
float dot(const float *, const float *, int);
unsigned buckets(const unsigned *, unsigned, int);
int total(const unsigned *, int), find(const unsigned *, unsigned);
int weigh(int x) { return 5 * x + 2; }
static unsigned char image[N];
static unsigned words[N], wave[N];
static float a[N], b[N];
int main(int count, char **arguments) {
  for (int i = 0; i < N; i++) words[i] = a[i] = i;
  struct bytes all = {N, image};
  FOR(0.2, brighten(&all));
  FOR(0.1, dot(a, a, N));
  FOR(0.1, buckets(words, 100 + count, N));
  FOR(0.1, total(words, N));
  FOR(0.1, smooth(wave, N));
  FOR(0.1, roots(a, N));
  FOR(0.1, running(b, a, N));
  FOR(0.1, find(words, N - 1));
}
"""


def by_function(summary):
    return {loop.function: loop for loop in summary.hot_spots.loops}


@pytest.mark.parametrize("command", ["gcc -O2 -g", "llearn-cc -O2 -g", "gcc -O2"])
def test_each_loop_gets_the_advice_for_its_problem(tree, build, studying, section, command):
    root = tree({"kernels.c": KERNELS, "main.c": MAIN})
    summary = studying(root, run=str(build(root, command)))
    first = {name: loop.advice[0] for name, loop in by_function(summary).items() if loop.advice}
    assert {name: (advice.kind, advice.where) for name, advice in first.items()} == {
        "brighten": ("aliasing", first["brighten"].where),
        "dot": ("reduction", "kernels.c:12"),
        "buckets": ("division", "kernels.c:18"),
        "total": ("call", "kernels.c:25"),
        "smooth": ("spills", "kernels.c:30"),
        "roots": ("errno", "kernels.c:39"),
        "running": ("recurrence", "kernels.c:45"),
    }
    assert by_function(summary)["find"].advice == []
    assert by_function(summary)["total"].trip_count == pytest.approx(2048, rel=0.5)
    assert summary.hot_spots.advice[0] == first["brighten"]
    assert "because its number of iterations is not known" in section(summary, "loop-1")
    assert "the divisor never changes" in first["buckets"].reason
    assert "cannot prove it is safe to reorder" in first["dot"].remarks[0]
    assert "definition is unavailable" in first["total"].remarks[0]
    assert "-flto" in first["total"].change
    # On Skylake an addss takes 4 cycles, and the loop has some 1.3 cycles of other work.
    assert 2.5 < first["dot"].forecast.speedup <= 4
    assert any("-march=skylake" in each.condition for each in by_function(summary)["dot"].forecasts)


MEMORY = """\
#include "workload.h"
#define KERNEL __attribute__((noinline))
KERNEL double large_columns(const volatile double *m, long n, long j) {
  double sum = 0;
  for (long i = 0; i < n; i++) sum += m[i * n + j];
  return sum;
}
KERNEL double small_columns(const volatile double *m, long n, long stride) {
  double sum = 0;
  for (long i = 0; i < n; i++) sum += m[i * stride];
  return sum;
}
KERNEL void unfilter(unsigned char *row, unsigned char *raw, int n, int step) {
  for (int k = step; k < n; k++) row[k] = raw[k] + row[k - step];
}
KERNEL int letters(char *text) {
  int count = 0;
  for (size_t i = 0; i < __builtin_strlen(text); i++) count += text[i] ^= 1;
  return count;
}
int main(int count, char **arguments) {
  long side = 2000 * count, column = 0;
  double *m = malloc(8 * side * side);
  for (long i = 0; i < side * side; i++) m[i] = 1;
  char *text = __builtin_memset(calloc(4000, 1), 'b', 3999);
  volatile double sink;
  FOR(0.3, sink = large_columns(m, side, column = (column + 8) % side));
  FOR(0.3, sink = small_columns(m, side, count > 9 ? 1 : 0));
  FOR(0.2, unfilter((void *)m, (void *)(m + side), side, count + 2));
  FOR(0.2, sink = letters(text));
}
"""


def test_samples_tell_what_the_predictor_cannot(tree, build, studying):
    root = tree({"main.c": MEMORY})
    loops = by_function(studying(root, run=str(build(root, "llearn-cc -O2 -g"))))
    names = ["large_columns", "small_columns", "unfilter", "letters"]
    assert [loops[name].advice[0].kind for name in names] == [
        "cache",
        "reduction",
        "aliasing",
        "library",
    ]
    assert len(loops["large_columns"].advice) == 1
    assert "Swap the loops" in loops["large_columns"].advice[0].change
    assert "The vector loop does not run" in loops["unfilter"].advice[0].title
    assert "`strlen`" in loops["letters"].advice[0].title


def test_an_unoptimised_program_is_told_that_once_and_nothing_else(tree, build, studying):
    root = tree({"kernels.c": KERNELS, "main.c": MAIN})
    summary = studying(root, run=str(build(root, "gcc -O0 -g")))
    assert [advice.title for advice in summary.hot_spots.advice] == [
        "The program was built without optimisation"
    ]


def test_time_that_is_spread_over_short_functions_calls_for_lto(tree, build, studying):
    steps = "".join(f"int step{n}(int x) {{ return x * x % 1009 + {n}; }}\n" for n in range(20))
    calls = "".join(f"int step{n}(int); x = step{n}(x); " for n in range(20))
    main = f"""#include "workload.h"
    __attribute__((noinline)) int all(int x) {{ {calls} return x + 1; }}
    int main(void) {{ volatile int x = 0; FOR(0.3, for (int i = 0; i < 99; i++) x = all(x)); }}"""
    root = tree({"steps.c": steps, "main.c": main})
    assert studying(root, run=str(build(root, "gcc -O2 -g"))).hot_spots.advice[0].kind == "lto"


LOOKALIKES = """\
#include <math.h>
#include "workload.h"
#define KERNEL __attribute__((noipa))
KERNEL void device(volatile int *port, const int *a, int n) { for (int i = 0; i < n; i++) { port[0] += a[i]; port[1] ^= port[2]; } }
KERNEL float alternate(const float *a, int n) { float s = 0; for (int i = 0; i < n; i++) s = a[i] - s; return s; }
KERNEL long square(long x, int n) { while (n--) x *= x; return x; }
KERNEL int automaton(const int (*next)[4], const int *a, int n) { int s = 0; for (int i = 0; i < n; i++) s = next[s][a[i]]; return s; }
KERNEL void roots(float *a, int n) { for (int i = 0; i < n; i++) a[i] = sqrtf(a[i]); }
KERNEL void rounded(int *out, const double *a, int n) { for (int i = 0; i < n; i++) out[i] = lround(a[i]); }
int words[2048], table[4][4];
float floats[2048];
double doubles[2048];
int main(void) {
  FOR(0.1, device(table[1], words, 2048));
  FOR(0.1, alternate(floats, 2048));
  FOR(0.1, square(3, 2048));
  FOR(0.1, automaton(table, words, 2048));
  FOR(0.1, roots(floats, 2048));
  for (int i = 0; i < 2048; i++) doubles[i] = 1.25 * i;
  FOR(0.2, rounded(words, doubles, 2048));
}
"""


def test_loops_that_only_look_like_a_known_problem_do_not_get_its_advice(tree, build, studying):
    root = tree({"main.c": LOOKALIKES})
    summary = studying(
        root, ["-O2", "-fno-math-errno"], run=str(build(root, "gcc -O2 -g -fno-math-errno"))
    )
    kinds = {
        name: [advice.kind for advice in loop.advice] for name, loop in by_function(summary).items()
    }
    assert (kinds["alternate"], kinds["square"], kinds["automaton"]) == (
        ["recurrence"],
        ["recurrence"],
        ["pointer chase"],
    )
    assert "aliasing" not in kinds["device"]
    assert "errno" not in kinds["roots"]
    assert kinds["rounded"] in (["call"], ["library"])


def test_a_build_for_size_is_told_of_its_level_and_not_of_its_cpu(tree, build, studying):
    kernel = (
        "void sevenths(unsigned *a, int n) { for (int i = 0; i < n; i++) a[i] = a[i] / 7 + 999; }"
    )
    main = '#include "workload.h"\nvoid sevenths(unsigned *, int); unsigned a[2048]; int main(void) { FOR(0.2, sevenths(a, 2048)); }'
    root = tree({"kernel.c": kernel, "main.c": main})
    advice = studying(root, run=str(build(root, "gcc -Os -g"))).hot_spots.loops[0].advice
    assert (advice[0].kind, advice[0].reason) == ("level", "It does not at `-Os`.")
    assert "cpu" not in [each.kind for each in advice]


@pytest.mark.parametrize("command", ["gcc -O2 -g", "gcc -O2 -g -static"])
def test_a_loop_has_the_time_of_a_deep_recursion_in_a_library(tree, build, studying, command):
    main = """#include "workload.h"
    static int compare(const void *a, const void *b) { return *(int *)a - *(int *)b; }
    int a[1 << 20];
    int main(int count, char **arguments) {
      for (int round = 0; round < 12 * count; round++) qsort(a, 1 << 20, sizeof *a, compare);
    }"""
    root = tree({"main.c": main})
    loop = studying(root, run=str(build(root, command))).hot_spots.loops[0]
    assert (loop.function, loop.share > 0.85, loop.advice[0].kind) == ("main", True, "library")
