// Simulates SIZE Lennard-Jones particles in a periodic box with velocity Verlet integration.
#include <math.h>

#include "random.h"

enum { STEPS = 100 };
static const double DT = 0.004, CUTOFF = 2.5, SPACING = 1.15;

typedef struct {
  double position[3], velocity[3], force[3];
} Particle;

// Puts the particles on a lattice and returns the side of the box.
static double arrange(Particle *particles, int n) {
  int side = 1;
  while (side * side * side < n) side++;
  for (int i = 0; i < n; i++)
    for (int k = 0, cell = i; k < 3; k++, cell /= side) {
      particles[i].position[k] = (cell % side + 0.45 + 0.1 * random_unit()) * SPACING;
      particles[i].velocity[k] = 3 * (random_unit() - 0.5);
    }
  return side * SPACING;
}

// Returns the potential energy.
static double compute_forces(Particle *particles, int n, double box) {
  double energy = 0;
  for (int i = 0; i < n; i++)
    for (int k = 0; k < 3; k++) particles[i].force[k] = 0;
  for (int i = 0; i < n; i++)
    for (int j = i + 1; j < n; j++) {
      double delta[3], squared = 0;
      for (int k = 0; k < 3; k++) {
        delta[k] = particles[i].position[k] - particles[j].position[k];
        if (delta[k] > box / 2) delta[k] -= box;
        else if (delta[k] < -box / 2) delta[k] += box;
        squared += delta[k] * delta[k];
      }
      if (squared > CUTOFF * CUTOFF) continue;
      double inverse = 1 / squared, sixth = inverse * inverse * inverse;
      double strength = 24 * inverse * sixth * (2 * sixth - 1);
      energy += 4 * sixth * (sixth - 1);
      for (int k = 0; k < 3; k++) {
        particles[i].force[k] += strength * delta[k];
        particles[j].force[k] -= strength * delta[k];
      }
    }
  return energy;
}

static void kick(Particle *particles, int n) {
  for (int i = 0; i < n; i++)
    for (int k = 0; k < 3; k++) particles[i].velocity[k] += DT / 2 * particles[i].force[k];
}

static void drift(Particle *particles, int n, double box) {
  for (int i = 0; i < n; i++)
    for (int k = 0; k < 3; k++) {
      double moved = particles[i].position[k] + DT * particles[i].velocity[k];
      particles[i].position[k] = moved - box * floor(moved / box);
    }
}

int main(int argc, char **argv) {
  int n = read_arguments(argc, argv);
  Particle *particles = allocate(n, sizeof *particles);
  double box = arrange(particles, n);
  compute_forces(particles, n, box);
  for (int step = 0; step < STEPS; step++) {
    kick(particles, n);
    drift(particles, n, box);
    checksum_double(compute_forces(particles, n, box));
    kick(particles, n);
  }
  checksum_bytes(particles, n * sizeof *particles);
  checksum_print();
  free(particles);
}
