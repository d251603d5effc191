// Solves dense SIZE x SIZE linear systems by LU decomposition with partial pivoting.
#include <math.h>

#include "random.h"

enum { SYSTEMS = 6, RIGHT_HAND_SIDES = 8 };

static int factor(int n, double **a, int *pivots) {
  for (int k = 0; k < n; k++) {
    int best = k;
    for (int i = k + 1; i < n; i++)
      if (fabs(a[i][k]) > fabs(a[best][k])) best = i;
    if (a[best][k] == 0) return 0;
    pivots[k] = best;
    double *row = a[best];
    a[best] = a[k];
    a[k] = row;
    for (int i = k + 1; i < n; i++) {
      double multiplier = a[i][k] / a[k][k];
      a[i][k] = multiplier;
      for (int j = k + 1; j < n; j++) a[i][j] -= multiplier * a[k][j];
    }
  }
  return 1;
}

static void solve(int n, double **a, const int *pivots, double *x) {
  for (int i = 0; i < n; i++) {
    double sum = x[pivots[i]];
    x[pivots[i]] = x[i];
    for (int j = 0; j < i; j++) sum -= a[i][j] * x[j];
    x[i] = sum;
  }
  for (int i = n - 1; i >= 0; i--) {
    double sum = x[i];
    for (int j = i + 1; j < n; j++) sum -= a[i][j] * x[j];
    x[i] = sum / a[i][i];
  }
}

int main(int argc, char **argv) {
  int n = read_arguments(argc, argv);
  double **a = allocate(n, sizeof *a);
  for (int i = 0; i < n; i++) a[i] = allocate(n, sizeof **a);
  int *pivots = allocate(n, sizeof *pivots);
  double *x = allocate(n, sizeof *x);
  for (int s = 0; s < SYSTEMS; s++) {
    for (int i = 0; i < n; i++)
      for (int j = 0; j < n; j++) a[i][j] = random_unit() - 0.5;
    if (!factor(n, a, pivots)) continue;
    for (int r = 0; r < RIGHT_HAND_SIDES; r++) {
      for (int i = 0; i < n; i++) x[i] = random_unit();
      solve(n, a, pivots, x);
      checksum_bytes(x, n * sizeof *x);
    }
  }
  checksum_print();
  for (int i = 0; i < n; i++) free(a[i]);
  free(a);
  free(pivots);
  free(x);
}
