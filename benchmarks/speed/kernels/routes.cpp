// Finds shortest paths, by Dijkstra's algorithm, and a minimum spanning tree in a road network
// of SIZE x SIZE junctions.
#include <algorithm>
#include <functional>
#include <limits>
#include <numeric>
#include <queue>
#include <tuple>
#include <vector>

#include "random.h"

namespace {

struct Road {
  int from, to, length;
};

class Network {
 public:
  explicit Network(int junctions) : leaving_(junctions) {}

  void connect(int a, int b, int length) {
    leaving_[a].push_back({a, b, length});
    leaving_[b].push_back({b, a, length});
  }

  std::vector<int> distances_from(int start) const {
    using Entry = std::pair<int, int>;
    std::vector<int> distance(leaving_.size(), std::numeric_limits<int>::max());
    std::priority_queue<Entry, std::vector<Entry>, std::greater<>> queue;
    distance[start] = 0;
    queue.emplace(0, start);
    while (!queue.empty()) {
      auto [reached, junction] = queue.top();
      queue.pop();
      if (reached > distance[junction]) continue;
      for (const Road &road : leaving_[junction]) {
        if (reached + road.length < distance[road.to]) {
          distance[road.to] = reached + road.length;
          queue.emplace(distance[road.to], road.to);
        }
      }
    }
    return distance;
  }

  long spanning_length() const {
    std::vector<Road> roads;
    for (const auto &list : leaving_)
      std::copy_if(list.begin(), list.end(), std::back_inserter(roads),
                   [](const Road &road) { return road.from < road.to; });
    std::sort(roads.begin(), roads.end(),
              [](const Road &a, const Road &b) { return a.length < b.length; });
    std::vector<int> parent(leaving_.size());
    std::iota(parent.begin(), parent.end(), 0);
    auto root = [&](int node) {
      while (parent[node] != node) node = parent[node] = parent[parent[node]];
      return node;
    };
    long total = 0;
    for (const Road &road : roads) {
      int a = root(road.from), b = root(road.to);
      if (a == b) continue;
      parent[a] = b;
      total += road.length;
    }
    return total;
  }

 private:
  std::vector<std::vector<Road>> leaving_;
};

}  // namespace

int main(int argc, char **argv) {
  const int side = read_arguments(argc, argv), junctions = side * side;
  Network network(junctions);
  for (int i = 0; i < junctions; i++) {
    if ((i + 1) % side && random_below(10)) network.connect(i, i + 1, 10 + random_below(90));
    if (i + side < junctions && random_below(10))
      network.connect(i, i + side, 10 + random_below(90));
    if (random_below(200) == 0) {
      int far = random_below(junctions);
      network.connect(i, far, 500 + random_below(2000));
    }
  }
  for (int query = 0; query < 40; query++) {
    auto distance = network.distances_from(random_below(junctions));
    checksum_bytes(distance.data(), distance.size() * sizeof(int));
  }
  checksum_add(network.spanning_length());
  checksum_print();
}
