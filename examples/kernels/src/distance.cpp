// SPDX-License-Identifier: Apache-2.0
#include <algorithm>
#include <numeric>
#include <string_view>
#include <vector>

namespace text {

// The fewest insertions, deletions and substitutions that turn one string into another.
unsigned edit_distance(std::string_view from, std::string_view to) {
  std::vector<unsigned> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0u);
  for (char letter : from) {
    unsigned diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); i++) {
      unsigned substitute = diagonal + (letter != to[i - 1]);
      diagonal = row[i];
      row[i] = std::min(substitute, std::min(row[i], row[i - 1]) + 1);
    }
  }
  return row.back();
}

} // namespace text
