// Builds an inverted index of SIZE documents, ranks its words and answers two-word queries.
#include <algorithm>
#include <cctype>
#include <iterator>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "random.h"

namespace {

using Index = std::unordered_map<std::string, std::vector<int>>;

std::vector<std::string> split(const std::string &text) {
  std::vector<std::string> words;
  std::string word;
  for (unsigned char c : text) {
    if (std::isalpha(c)) {
      word += static_cast<char>(std::tolower(c));
    } else if (!word.empty()) {
      words.push_back(word);
      word.clear();
    }
  }
  return words;
}

void add_document(Index &index, int id, const std::string &text) {
  std::map<std::string, int> counts;
  for (const auto &word : split(text)) counts[word]++;
  for (const auto &[word, count] : counts) {
    index[word].push_back(id);
    checksum_add(count);
  }
}

void rank_words(const Index &index) {
  std::vector<std::pair<std::string, size_t>> ranking;
  for (const auto &[word, documents] : index) ranking.emplace_back(word, documents.size());
  std::sort(ranking.begin(), ranking.end(), [](const auto &a, const auto &b) {
    return a.second != b.second ? a.second > b.second : a.first < b.first;
  });
  for (const auto &entry : ranking) checksum_bytes(entry.first.data(), entry.first.size());
}

std::vector<int> query(const Index &index, const std::string &first, const std::string &second) {
  std::vector<int> both;
  auto a = index.find(first), b = index.find(second);
  if (a != index.end() && b != index.end())
    std::set_intersection(a->second.begin(), a->second.end(), b->second.begin(), b->second.end(),
                          std::back_inserter(both));
  return both;
}

}  // namespace

int main(int argc, char **argv) {
  const int documents = read_arguments(argc, argv), words = 10000;
  std::vector<std::string> vocabulary(words);
  for (auto &word : vocabulary)
    for (int left = 2 + random_below(9); left > 0; left--)
      word += "etaoinshrdlcumwfgypbvkjxqz"[random_below(1 + random_below(26))];
  Index index;
  for (int id = 0; id < documents; id++) {
    std::string text;
    for (int left = 30 + random_below(200); left > 0; left--) {
      text += vocabulary[random_skewed(words)];
      text += random_below(10) ? " " : ". ";
    }
    text[0] = static_cast<char>(std::toupper(text[0]));
    add_document(index, id, text);
  }
  rank_words(index);
  for (int i = 0; i < 5 * documents; i++) {
    int first = random_skewed(words), second = random_skewed(words);
    for (int id : query(index, vocabulary[first], vocabulary[second])) checksum_add(id);
  }
  checksum_print();
}
