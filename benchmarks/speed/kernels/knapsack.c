// Solves 0/1 knapsack problems of SIZE items by dynamic programming and recovers the choices.
#include "random.h"

enum { PROBLEMS = 24, MAX_WEIGHT = 100 };

typedef struct {
  int weight, value;
} Item;

static int make_items(Item *items, int count) {
  int total = 0;
  for (int i = 0; i < count; i++) {
    items[i].weight = 1 + random_below(MAX_WEIGHT);
    items[i].value = 10 * items[i].weight + random_below(300);
    total += items[i].weight;
  }
  return total;
}

// Returns the best value and marks the items that give it.
static int pack(const Item *items, int count, int capacity, char *chosen) {
  int *best = allocate(capacity + 1, sizeof *best);
  char *taken = allocate(count, capacity + 1);
  for (int i = 0; i < count; i++) {
    char *row = taken + (size_t)i * (capacity + 1);
    for (int room = capacity; room >= items[i].weight; room--) {
      int with_item = best[room - items[i].weight] + items[i].value;
      if (with_item > best[room]) {
        best[room] = with_item;
        row[room] = 1;
      }
    }
  }
  for (int i = count - 1, room = capacity; i >= 0; i--) {
    chosen[i] = taken[(size_t)i * (capacity + 1) + room];
    if (chosen[i]) room -= items[i].weight;
  }
  int value = best[capacity];
  free(best);
  free(taken);
  return value;
}

int main(int argc, char **argv) {
  int count = read_arguments(argc, argv);
  Item *items = allocate(count, sizeof *items);
  char *chosen = allocate(count, 1);
  for (int problem = 0; problem < PROBLEMS; problem++) {
    int capacity = make_items(items, count) / 3;
    checksum_add(pack(items, count, capacity, chosen));
    checksum_bytes(chosen, count);
  }
  checksum_print();
  free(items);
  free(chosen);
}
