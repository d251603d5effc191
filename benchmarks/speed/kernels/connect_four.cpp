// Plays SIZE moves of Connect Four from random openings, by alpha-beta search.
#include <algorithm>
#include <array>
#include <utility>

#include "random.h"

namespace {

constexpr int kColumns = 7, kRows = 6, kWin = 100000, kDepth = 6;
constexpr std::array<int, kColumns> kOrder = {3, 2, 4, 1, 5, 0, 6};
constexpr std::array<std::pair<int, int>, 4> kDirections = {{{1, 0}, {0, 1}, {1, 1}, {1, -1}}};

class Board {
 public:
  bool can_play(int column) const { return heights_[column] < kRows; }
  bool full() const { return moves_ == kColumns * kRows; }

  void play(int column) {
    cells_[column][heights_[column]++] = player();
    moves_++;
  }

  void undo(int column) {
    cells_[column][--heights_[column]] = 0;
    moves_--;
  }

  // What a move is worth by the lines that it extends; kWin if it completes one.
  int gain(int column) const {
    int total = 3 - std::abs(column - 3);
    for (auto [dx, dy] : kDirections) {
      int line = 1 + run(column, dx, dy) + run(column, -dx, -dy);
      if (line >= 4) return kWin;
      total += line * line;
    }
    return total;
  }

 private:
  int player() const { return 1 + moves_ % 2; }

  int run(int column, int dx, int dy) const {
    int length = 0, x = column + dx, y = heights_[column] + dy;
    while (x >= 0 && x < kColumns && y >= 0 && y < kRows && cells_[x][y] == player()) {
      length++;
      x += dx;
      y += dy;
    }
    return length;
  }

  std::array<std::array<int, kRows>, kColumns> cells_{};
  std::array<int, kColumns> heights_{};
  int moves_ = 0;
};

struct Choice {
  int score, column;
};

Choice search(Board &board, int depth, int alpha, int beta) {
  if (depth == 0 || board.full()) return {0, -1};
  Choice best{-10 * kWin, -1};
  for (int column : kOrder) {
    if (!board.can_play(column)) continue;
    int gain = board.gain(column);
    if (gain == kWin) return {kWin + 100 * depth, column};
    board.play(column);
    int score = gain - search(board, depth - 1, gain - beta, gain - alpha).score;
    board.undo(column);
    if (score > best.score) best = {score, column};
    alpha = std::max(alpha, score);
    if (alpha >= beta) break;
  }
  return best;
}

}  // namespace

int main(int argc, char **argv) {
  int moves = read_arguments(argc, argv);
  while (moves > 0) {
    Board board;
    for (int i = 0; i < 4; i++) board.play(random_below(kColumns));
    for (bool won = false; !won && !board.full() && moves > 0; moves--) {
      Choice choice = search(board, kDepth, -5 * kWin, 5 * kWin);
      checksum_add(choice.score);
      checksum_add(choice.column);
      won = board.gain(choice.column) == kWin;
      board.play(choice.column);
    }
  }
  checksum_print();
}
