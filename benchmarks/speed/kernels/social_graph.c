// Analyses a scale-free graph of SIZE nodes: breadth-first distances, triangles and PageRank.
#include "random.h"

enum { LINKS = 8, SEARCHES = 20, RANK_ITERATIONS = 20 };

typedef struct {
  int nodes, *start, *neighbours;
} Graph;

// Each new node links to the ends of earlier edges, so popular nodes gain the most links.
static Graph make_graph(int nodes) {
  int (*edges)[2] = allocate(nodes * LINKS, sizeof *edges), count = 0;
  Graph g = {nodes, allocate(nodes + 1, sizeof(int)), allocate(2 * nodes * LINKS, sizeof(int))};
  int *next = allocate(nodes, sizeof *next), *linked_by = allocate(nodes, sizeof *linked_by);
  for (int node = 1; node < nodes; node++)
    for (int k = 0, earlier = count; k < LINKS; k++) {
      int end = random_below(2 * earlier), other = earlier ? edges[end / 2][end % 2] : 0;
      if (linked_by[other] == node) continue;
      linked_by[other] = node;
      edges[count][0] = node;
      edges[count++][1] = other;
      g.start[node + 1]++;
      g.start[other + 1]++;
    }
  for (int i = 0; i < nodes; i++) g.start[i + 1] += g.start[i];
  memcpy(next, g.start, nodes * sizeof *next);
  for (int e = 0; e < count; e++) {
    g.neighbours[next[edges[e][0]]++] = edges[e][1];
    g.neighbours[next[edges[e][1]]++] = edges[e][0];
  }
  free(edges);
  free(next);
  free(linked_by);
  return g;
}

static void search(const Graph *g, int source) {
  int *depth = allocate(g->nodes, sizeof *depth), *queue = allocate(g->nodes, sizeof *queue);
  int head = 0, tail = 0;
  depth[source] = 1;
  queue[tail++] = source;
  while (head < tail) {
    int node = queue[head++];
    for (int e = g->start[node]; e < g->start[node + 1]; e++) {
      int other = g->neighbours[e];
      if (depth[other]) continue;
      depth[other] = depth[node] + 1;
      queue[tail++] = other;
    }
  }
  checksum_bytes(depth, g->nodes * sizeof *depth);
  free(depth);
  free(queue);
}

static long count_triangles(const Graph *g) {
  int *mark = allocate(g->nodes, sizeof *mark);
  long triangles = 0;
  for (int a = 0; a < g->nodes; a++) {
    for (int e = g->start[a]; e < g->start[a + 1]; e++) mark[g->neighbours[e]] = a + 1;
    for (int e = g->start[a]; e < g->start[a + 1]; e++) {
      int b = g->neighbours[e];
      if (b < a) continue;
      for (int f = g->start[b]; f < g->start[b + 1]; f++)
        if (g->neighbours[f] > b && mark[g->neighbours[f]] == a + 1) triangles++;
    }
  }
  free(mark);
  return triangles;
}

static void page_rank(const Graph *g) {
  double *rank = allocate(g->nodes, sizeof *rank), *share = allocate(g->nodes, sizeof *share);
  for (int i = 0; i < g->nodes; i++) rank[i] = 1.0 / g->nodes;
  for (int iteration = 0; iteration < RANK_ITERATIONS; iteration++) {
    for (int i = 0; i < g->nodes; i++) share[i] = rank[i] / (g->start[i + 1] - g->start[i]);
    for (int i = 0; i < g->nodes; i++) {
      double sum = 0;
      for (int e = g->start[i]; e < g->start[i + 1]; e++) sum += share[g->neighbours[e]];
      rank[i] = 0.15 / g->nodes + 0.85 * sum;
    }
  }
  checksum_bytes(rank, g->nodes * sizeof *rank);
  free(rank);
  free(share);
}

int main(int argc, char **argv) {
  Graph g = make_graph(read_arguments(argc, argv));
  for (int i = 0; i < SEARCHES; i++) search(&g, random_below(g.nodes));
  checksum_add(count_triangles(&g));
  page_rank(&g);
  checksum_print();
  free(g.start);
  free(g.neighbours);
}
