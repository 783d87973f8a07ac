#include "fabric/environment.hpp"

#include <cofab/error.hpp>
#include <cofab/sleep.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <map>

namespace cofab::fabric::environment {
namespace {

[[noreturn]] void refuse(const char* name, const std::string& value, std::string_view wanted) {
  throw error(errc::invalid_argument,
              fmt::format("{} is \"{}\", but must be {}", name, value.substr(0, 80), wanted));
}

/// Reads a number from the front of `text`, and returns what follows it.
template <class Number>
std::optional<std::string> read_number(std::string_view text, Number& number) {
  text.remove_prefix(text.starts_with('+') ? 1 : 0);
  const auto [rest, problem] = std::from_chars(text.begin(), text.end(), number);
  if (problem != std::errc{}) {
    return std::nullopt;
  }
  return trimmed({rest, text.end()});
}

}  // namespace

std::string trimmed(std::string_view text) {
  constexpr std::string_view space = " \t\r\n";
  const std::size_t first = text.find_first_not_of(space);
  if (first == std::string_view::npos) {
    return {};
  }
  return std::string(text.substr(first, text.find_last_not_of(space) - first + 1));
}

std::string lower_case(std::string text) {
  for (char& letter : text) {
    letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  }
  return text;
}

std::optional<std::string> text(const char* name) {
  const char* raw = std::getenv(name);
  std::string value = trimmed(raw != nullptr ? raw : "");
  return value.empty() ? std::nullopt : std::optional(std::move(value));
}

bool is_set_to(const char* name, std::string_view word) {
  return lower_case(text(name).value_or("")) == word;
}

std::optional<int> integer(const char* name, int least, int most) {
  const auto value = text(name);
  if (!value) {
    return std::nullopt;
  }
  int number = 0;
  if (read_number(*value, number) != "" || number < least || number > most) {
    refuse(name, *value, fmt::format("a whole number from {} to {}", least, most));
  }
  return number;
}

std::optional<bool> flag(const char* name) {
  const auto value = text(name);
  if (!value) {
    return std::nullopt;
  }
  const std::map<std::string, bool> words{{"0", false},     {"1", true},   {"off", false},
                                          {"on", true},     {"no", false}, {"yes", true},
                                          {"false", false}, {"true", true}};
  const auto found = words.find(lower_case(*value));
  if (found == words.end()) {
    refuse(name, *value, "0 or 1");
  }
  return found->second;
}

std::optional<std::size_t> choice(const char* name, std::span<const std::string_view> words) {
  const auto value = text(name);
  if (!value) {
    return std::nullopt;
  }
  const auto found = std::ranges::find(words, lower_case(*value));
  if (found == words.end()) {
    refuse(name, *value, fmt::format("one of {}", fmt::join(words, ", ")));
  }
  return found - words.begin();
}

std::optional<std::chrono::nanoseconds> duration(const char* name) {
  const auto value = text(name);
  if (!value) {
    return std::nullopt;
  }
  const std::map<std::string, double> seconds_in{{"us", 1e-6}, {"ms", 1e-3}, {"", 1},
                                                 {"s", 1},     {"min", 60},  {"h", 3600}};
  double number = 0;
  const auto unit = seconds_in.find(lower_case(read_number(*value, number).value_or("?")));
  if (unit == seconds_in.end() || !(number > 0)) {
    refuse(name, *value, "a positive time such as 500ms or 30s");
  }
  return detail::to_duration(std::chrono::duration<double>(number * unit->second));
}

}  // namespace cofab::fabric::environment
