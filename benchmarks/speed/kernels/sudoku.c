// Makes SIZE Sudoku puzzles with unique solutions, by a backtracking solver that tries the most
// constrained cell first.
#include "random.h"

enum { CELLS = 81, ALL_DIGITS = 0x3fe };

typedef struct {
  uint8_t digit[CELLS];
  unsigned rows[9], columns[9], boxes[9];
} Grid;

static int box_of(int cell) { return cell / 27 * 3 + cell % 9 / 3; }

// Writes a digit into an empty cell, or takes it out again.
static void toggle(Grid *grid, int cell, int digit) {
  grid->digit[cell] ^= digit;
  grid->rows[cell / 9] ^= 1u << digit;
  grid->columns[cell % 9] ^= 1u << digit;
  grid->boxes[box_of(cell)] ^= 1u << digit;
}

static unsigned candidates(const Grid *grid, int cell) {
  return ALL_DIGITS & ~(grid->rows[cell / 9] | grid->columns[cell % 9] | grid->boxes[box_of(cell)]);
}

static int count_bits(unsigned set) {
  int count = 0;
  for (; set; set &= set - 1) count++;
  return count;
}

// Counts solutions up to the limit, and keeps the last one if asked to.
static int solve(Grid *grid, int limit, Grid *solution) {
  int best = -1, fewest = 10;
  for (int cell = 0; cell < CELLS && fewest > 1; cell++) {
    if (grid->digit[cell]) continue;
    int count = count_bits(candidates(grid, cell));
    if (count < fewest) {
      fewest = count;
      best = cell;
    }
  }
  if (best < 0) {
    if (solution) *solution = *grid;
    return 1;
  }
  unsigned allowed = candidates(grid, best);
  int found = 0;
  for (int digit = 1; digit <= 9 && found < limit; digit++) {
    if (!(allowed >> digit & 1)) continue;
    toggle(grid, best, digit);
    found += solve(grid, limit - found, solution);
    toggle(grid, best, digit);
  }
  return found;
}

static void shuffle(int *order, int n) {
  for (int i = 0; i < n; i++) {
    int j = random_below(i + 1);
    order[i] = j < i ? order[j] : i;
    order[j] = i;
  }
}

int main(int argc, char **argv) {
  int puzzles = read_arguments(argc, argv);
  for (int p = 0; p < puzzles; p++) {
    Grid start = {0}, puzzle = {0};
    int order[CELLS];
    // The three boxes on the diagonal do not constrain each other.
    for (int box = 0; box < 3; box++) {
      shuffle(order, 9);
      for (int i = 0; i < 9; i++) toggle(&start, 30 * box + i / 3 * 9 + i % 3, order[i] + 1);
    }
    solve(&start, 1, &puzzle);
    shuffle(order, CELLS);
    for (int i = 0; i < CELLS; i++) {
      int cell = order[i], digit = puzzle.digit[cell];
      toggle(&puzzle, cell, digit);
      if (solve(&puzzle, 2, NULL) > 1) toggle(&puzzle, cell, digit);
    }
    checksum_bytes(puzzle.digit, CELLS);
  }
  checksum_print();
}
