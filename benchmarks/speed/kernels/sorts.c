// Sorts arrays of SIZE integers by quicksort, merge sort and heapsort, then looks up keys
// by binary search.
#include "random.h"

enum { ROUNDS = 5 };

static void swap(int *a, int *b) {
  int kept = *a;
  *a = *b;
  *b = kept;
}

static void insertion_sort(int *a, int n) {
  for (int i = 1; i < n; i++) {
    int value = a[i], j = i;
    for (; j > 0 && a[j - 1] > value; j--) a[j] = a[j - 1];
    a[j] = value;
  }
}

static void quicksort(int *a, int n) {
  if (n <= 12) {
    insertion_sort(a, n);
    return;
  }
  int pivot = a[n / 2], i = 0, j = n - 1;
  while (i <= j) {
    while (a[i] < pivot) i++;
    while (a[j] > pivot) j--;
    if (i <= j) swap(&a[i++], &a[j--]);
  }
  quicksort(a, j + 1);
  quicksort(a + i, n - i);
}

static void merge_sort(int *a, int *scratch, int n) {
  if (n < 2) return;
  int middle = n / 2, i = 0, j = middle, k = 0;
  merge_sort(a, scratch, middle);
  merge_sort(a + middle, scratch, n - middle);
  while (i < middle && j < n) {
    if (a[j] < a[i]) scratch[k++] = a[j++];
    else scratch[k++] = a[i++];
  }
  while (i < middle) scratch[k++] = a[i++];
  memcpy(a, scratch, k * sizeof *a);
}

static void sift_down(int *a, int root, int n) {
  for (int child; (child = 2 * root + 1) < n; root = child) {
    if (child + 1 < n && a[child + 1] > a[child]) child++;
    if (a[root] >= a[child]) return;
    swap(&a[root], &a[child]);
  }
}

static void heap_sort(int *a, int n) {
  for (int i = n / 2 - 1; i >= 0; i--) sift_down(a, i, n);
  for (int end = n - 1; end > 0; end--) {
    swap(&a[0], &a[end]);
    sift_down(a, 0, end);
  }
}

static int find(const int *a, int n, int key) {
  int low = 0, high = n - 1;
  while (low <= high) {
    int middle = low + (high - low) / 2;
    if (a[middle] == key) return middle;
    if (a[middle] < key) low = middle + 1;
    else high = middle - 1;
  }
  return -1;
}

int main(int argc, char **argv) {
  int n = read_arguments(argc, argv);
  int *a = allocate(n, sizeof *a), *scratch = allocate(n, sizeof *scratch);
  for (int round = 0; round < ROUNDS; round++) {
    for (int method = 0; method < 3; method++) {
      for (int i = 0; i < n; i++) a[i] = random_below(4 * n);
      if (method == 0) quicksort(a, n);
      else if (method == 1) merge_sort(a, scratch, n);
      else heap_sort(a, n);
      checksum_bytes(a, n * sizeof *a);
    }
    for (int i = 0; i < n; i++) checksum_add(find(a, n, random_below(4 * n)));
  }
  checksum_print();
  free(a);
  free(scratch);
}
