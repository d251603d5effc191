// Aligns pairs of related DNA sequences of about SIZE bases, locally and with affine gap costs,
// and finds their edit distance.
#include "random.h"

enum { PAIRS = 20, MATCH = 2, MISMATCH = -3, GAP_OPEN = 5, GAP_EXTEND = 2 };

static int max(int a, int b) { return a > b ? a : b; }
static int min(int a, int b) { return a < b ? a : b; }

static int mutate(const char *from, int n, char *to) {
  int length = 0;
  for (int i = 0; i < n; i++) {
    int chance = random_below(100);
    if (chance < 3) continue;
    if (chance < 6) to[length++] = "ACGT"[random_below(4)];
    to[length++] = chance >= 88 ? "ACGT"[random_below(4)] : from[i];
  }
  return length;
}

static void align(const char *a, int n, const char *b, int m) {
  int *score = allocate(m + 1, sizeof *score), *vertical = allocate(m + 1, sizeof *vertical);
  int best = 0, best_i = 0, best_j = 0;
  for (int i = 1; i <= n; i++) {
    int diagonal = 0, horizontal = 0;
    for (int j = 1; j <= m; j++) {
      vertical[j] = max(vertical[j] - GAP_EXTEND, score[j] - GAP_OPEN);
      horizontal = max(horizontal - GAP_EXTEND, score[j - 1] - GAP_OPEN);
      int paired = diagonal + (a[i - 1] == b[j - 1] ? MATCH : MISMATCH);
      diagonal = score[j];
      score[j] = max(max(paired, 0), max(vertical[j], horizontal));
      if (score[j] > best) {
        best = score[j];
        best_i = i;
        best_j = j;
      }
    }
  }
  checksum_add(best);
  checksum_add(best_i);
  checksum_add(best_j);
  free(score);
  free(vertical);
}

static int edit_distance(const char *a, int n, const char *b, int m) {
  int *above = allocate(m + 1, sizeof *above), *row = allocate(m + 1, sizeof *row);
  for (int j = 0; j <= m; j++) above[j] = j;
  for (int i = 1; i <= n; i++) {
    row[0] = i;
    for (int j = 1; j <= m; j++)
      row[j] = min(min(above[j], row[j - 1]) + 1, above[j - 1] + (a[i - 1] != b[j - 1]));
    int *done = row;
    row = above;
    above = done;
  }
  int distance = above[m];
  free(above);
  free(row);
  return distance;
}

int main(int argc, char **argv) {
  int n = read_arguments(argc, argv);
  char *a = allocate(n, 1), *b = allocate(2 * n, 1);
  for (int pair = 0; pair < PAIRS; pair++) {
    for (int i = 0; i < n; i++) a[i] = "ACGT"[random_below(4)];
    int m = mutate(a, n, b);
    align(a, n, b, m);
    checksum_add(edit_distance(a, n, b, m));
  }
  checksum_print();
  free(a);
  free(b);
}
