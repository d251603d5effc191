// Parses SIZE JSON documents into trees and writes each back in compact form.
#include <cctype>
#include <stdexcept>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "random.h"

namespace {

struct Value;
struct Member;
using Array = std::vector<Value>;
using Object = std::vector<Member>;
struct Value {
  std::variant<bool, long, std::string, Array, Object> data;
};
struct Member {
  std::string key;
  Value value;
};

class Parser {
 public:
  explicit Parser(std::string_view text) : text_(text) {}

  Value value() {
    if (accept("true")) return {true};
    if (accept("false")) return {false};
    if (accept("[")) {
      Array array;
      do array.push_back(value());
      while (accept(","));
      expect("]");
      return {std::move(array)};
    }
    if (accept("{")) {
      Object object;
      do {
        std::string key = string();
        expect(":");
        object.push_back({std::move(key), value()});
      } while (accept(","));
      expect("}");
      return {std::move(object)};
    }
    if (peek() == '"') return {string()};
    long number = 0;
    for (; std::isdigit(peek()); at_++) number = number * 10 + (peek() - '0');
    return {number};
  }

 private:
  char peek() const { return at_ < text_.size() ? text_[at_] : '\0'; }

  bool accept(std::string_view token) {
    while (peek() == ' ' || peek() == '\n') at_++;
    if (text_.substr(at_, token.size()) != token) return false;
    at_ += token.size();
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) throw std::runtime_error("expected " + std::string(token));
  }

  std::string string() {
    expect("\"");
    std::string result;
    for (char c; (c = text_.at(at_++)) != '"';) result += c == '\\' ? text_.at(at_++) : c;
    return result;
  }

  std::string_view text_;
  size_t at_ = 0;
};

struct Writer {
  std::string out;

  void operator()(bool flag) { out += flag ? "true" : "false"; }
  void operator()(long number) { out += std::to_string(number); }
  void operator()(const std::string &text) {
    out += '"';
    for (char c : text) {
      if (c == '"' || c == '\\') out += '\\';
      out += c;
    }
    out += '"';
  }
  void operator()(const Array &array) {
    out += '[';
    for (const Value &item : array) {
      std::visit(*this, item.data);
      out += ',';
    }
    out.back() = ']';
  }
  void operator()(const Object &object) {
    out += '{';
    for (const auto &[key, value] : object) {
      (*this)(key);
      out += ':';
      std::visit(*this, value.data);
      out += ',';
    }
    out.back() = '}';
  }
};

std::string make_document(int depth) {
  static const char *words[] = {"id", "name", "status", "created_at", "tags", "owner", "price",
                                "a \\\"quoted\\\" remark", "description of the item"};
  auto word = [] { return '"' + std::string(words[random_below(9)]) + '"'; };
  int kind = depth == 0 ? 7 : random_below(depth < 4 ? 9 : 6);
  if (kind == 0) return random_below(2) ? "true" : "false";
  if (kind < 3) return std::to_string(random_skewed(1000000));
  if (kind < 6) return word();
  std::string text = kind == 6 ? "[" : "{";
  for (int left = 3 + random_below(6); left > 0; left--) {
    text += '\n' + std::string(2 * depth + 2, ' ');
    if (kind != 6) text += word() + ": ";
    text += make_document(depth + 1);
    if (left > 1) text += ',';
  }
  return text + (kind == 6 ? "]" : "}");
}

}  // namespace

int main(int argc, char **argv) {
  const int count = read_arguments(argc, argv);
  std::vector<std::string> documents(300);
  for (auto &document : documents) document = make_document(0);
  for (int i = 0; i < count; i++) {
    Writer writer;
    std::visit(writer, Parser(documents[i % documents.size()]).value().data);
    checksum_bytes(writer.out.data(), writer.out.size());
  }
  checksum_print();
}
