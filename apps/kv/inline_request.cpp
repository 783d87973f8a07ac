#include "inline_request.hpp"

#include "resp.hpp"

#include <charconv>

namespace kv {
namespace {

constexpr std::string_view blanks = " \t\r";

std::string_view take(std::string_view& text, std::size_t count) {
  const std::string_view taken = text.substr(0, count);
  text.remove_prefix(taken.size());
  return taken;
}

char take_quoted_char(std::string_view& text) {
  if (text.empty()) {
    throw resp::protocol_error("unbalanced quotes");
  }
  return take(text, 1).front();
}

char take_escape(std::string_view& text) {
  const char letter = take_quoted_char(text);
  if (letter == 'x' && text.size() >= 2) {
    unsigned char byte = 0;
    const char* const digits = text.data();
    if (std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2) {
      text.remove_prefix(2);
      return static_cast<char>(byte);
    }
  }
  const std::size_t known = std::string_view("nrtab").find(letter);
  return known == std::string_view::npos ? letter : "\n\r\t\a\b"[known];
}

std::string take_quoted_word(std::string_view& text) {
  const char quote = take_quoted_char(text);
  std::string word;
  for (char next = take_quoted_char(text); next != quote; next = take_quoted_char(text)) {
    const bool escapes = next == '\\' && (quote == '"' || text.starts_with(quote));
    word += escapes ? take_escape(text) : next;
  }
  if (!text.empty() && text.find_first_of(blanks) != 0) {
    throw resp::protocol_error("text after a closing quote");
  }
  return word;
}

}  // namespace

std::vector<std::string> split_inline_request(std::string_view line) {
  std::vector<std::string> words;
  while (true) {
    take(line, line.find_first_not_of(blanks));
    if (line.empty()) {
      return words;
    }
    if (line.starts_with('"') || line.starts_with('\'')) {
      words.push_back(take_quoted_word(line));
    } else {
      words.emplace_back(take(line, line.find_first_of(blanks)));
    }
  }
}

}  // namespace kv
