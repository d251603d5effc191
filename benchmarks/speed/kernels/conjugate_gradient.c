// Solves sparse, diagonally dominant symmetric systems of SIZE unknowns by conjugate gradients.
#include "random.h"

enum { BAND = 200, SOLVES = 10, MAX_ITERATIONS = 60, MAX_PER_ROW = 8 };

// The diagonal, and the strict lower triangle in compressed rows.
typedef struct {
  int n, *row_start, *column;
  double *diagonal, *value;
} Sparse;

static Sparse make_matrix(int n) {
  Sparse a = {n, allocate(n + 1, sizeof(int)), allocate(n * MAX_PER_ROW, sizeof(int)),
              allocate(n, sizeof(double)), allocate(n * MAX_PER_ROW, sizeof(double))};
  int count = 0;
  for (int i = 0; i < n; i++) {
    a.diagonal[i] += 0.01;
    int j = i;
    for (int left = 3 + random_below(MAX_PER_ROW - 2); left > 0; left--) {
      j -= 1 + random_skewed(BAND);
      if (j < 0) break;
      double weight = random_unit();
      a.column[count] = j;
      a.value[count++] = -weight;
      a.diagonal[i] += weight;
      a.diagonal[j] += weight;
    }
    a.row_start[i + 1] = count;
  }
  return a;
}

static void multiply(const Sparse *a, const double *x, double *y) {
  for (int i = 0; i < a->n; i++) {
    double sum = a->diagonal[i] * x[i];
    for (int k = a->row_start[i]; k < a->row_start[i + 1]; k++) {
      sum += a->value[k] * x[a->column[k]];
      y[a->column[k]] += a->value[k] * x[i];
    }
    y[i] = sum;
  }
}

static double dot(int n, const double *x, const double *y) {
  double sum = 0;
  for (int i = 0; i < n; i++) sum += x[i] * y[i];
  return sum;
}

static void solve(const Sparse *a, const double *b, double *x) {
  int n = a->n;
  double *r = allocate(n, sizeof *r), *p = allocate(n, sizeof *p), *q = allocate(n, sizeof *q);
  for (int i = 0; i < n; i++) {
    x[i] = 0;
    r[i] = p[i] = b[i];
  }
  double norm = dot(n, r, r);
  for (int iteration = 0; iteration < MAX_ITERATIONS && norm > 1e-18; iteration++) {
    multiply(a, p, q);
    double alpha = norm / dot(n, p, q);
    for (int i = 0; i < n; i++) {
      x[i] += alpha * p[i];
      r[i] -= alpha * q[i];
    }
    double next = dot(n, r, r), beta = next / norm;
    for (int i = 0; i < n; i++) p[i] = r[i] + beta * p[i];
    norm = next;
  }
  free(r);
  free(p);
  free(q);
}

int main(int argc, char **argv) {
  int n = read_arguments(argc, argv);
  Sparse a = make_matrix(n);
  double *b = allocate(n, sizeof *b), *x = allocate(n, sizeof *x);
  for (int s = 0; s < SOLVES; s++) {
    for (int i = 0; i < n; i++) b[i] = random_unit() - 0.5;
    solve(&a, b, x);
    checksum_bytes(x, n * sizeof *x);
  }
  checksum_print();
  free(a.row_start);
  free(a.column);
  free(a.diagonal);
  free(a.value);
  free(b);
  free(x);
}
