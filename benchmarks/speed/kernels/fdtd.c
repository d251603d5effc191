// Propagates an electromagnetic wave over a SIZE x SIZE grid with dielectric obstacles,
// by the finite-difference time-domain method.
#include <math.h>

#include "random.h"

enum { STEPS = 1500, OBSTACLES = 12 };

static void place_obstacles(int n, double gain[n][n]) {
  for (int i = 0; i < n; i++)
    for (int j = 0; j < n; j++) gain[i][j] = 0.5;
  for (int k = 0; k < OBSTACLES; k++) {
    int top = random_below(n), left = random_below(n), side = 1 + random_below(n / 4 + 1);
    double permittivity = 1.5 + 4 * random_unit();
    for (int i = top; i < top + side && i < n; i++)
      for (int j = left; j < left + side && j < n; j++) gain[i][j] = 0.5 / permittivity;
  }
}

static void update_magnetic(int n, double hx[n][n], double hy[n][n], double ez[n][n]) {
  for (int i = 0; i < n; i++)
    for (int j = 0; j < n - 1; j++) hx[i][j] -= 0.5 * (ez[i][j + 1] - ez[i][j]);
  for (int i = 0; i < n - 1; i++)
    for (int j = 0; j < n; j++) hy[i][j] += 0.5 * (ez[i + 1][j] - ez[i][j]);
}

static void update_electric(int n, double ez[n][n], double hx[n][n], double hy[n][n],
                            double gain[n][n]) {
  for (int i = 1; i < n - 1; i++)
    for (int j = 1; j < n - 1; j++)
      ez[i][j] += gain[i][j] * (hy[i][j] - hy[i - 1][j] - hx[i][j] + hx[i][j - 1]);
}

int main(int argc, char **argv) {
  int n = read_arguments(argc, argv);
  double (*ez)[n] = allocate(n, sizeof *ez);
  double (*hx)[n] = allocate(n, sizeof *hx);
  double (*hy)[n] = allocate(n, sizeof *hy);
  double (*gain)[n] = allocate(n, sizeof *gain);
  place_obstacles(n, gain);
  for (int i = 1; i < n - 1; i++)
    for (int j = 1; j < n - 1; j++) ez[i][j] = 1e-3 * (random_unit() - 0.5);
  double frequency = 0.1 + 0.1 * random_unit();
  for (int step = 0; step < STEPS; step++) {
    update_magnetic(n, hx, hy, ez);
    update_electric(n, ez, hx, hy, gain);
    ez[n / 2][n / 2] += sin(frequency * step);
  }
  checksum_bytes(ez, n * sizeof *ez);
  checksum_bytes(hx, n * sizeof *hx);
  checksum_bytes(hy, n * sizeof *hy);
  checksum_print();
  free(ez);
  free(hx);
  free(hy);
  free(gain);
}
