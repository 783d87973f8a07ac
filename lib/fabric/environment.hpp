#pragma once

#include <chrono>
#include <optional>
#include <span>
#include <string>
#include <string_view>

/// Settings as people type them: space around a value and the case of a word do not matter, and an
/// empty variable counts as unset. A bad value throws `invalid_argument`, naming the variable.
namespace cofab::fabric::environment {

std::string trimmed(std::string_view text);
std::string lower_case(std::string text);

std::optional<std::string> text(const char* name);

/// `word` is in lower case.
bool is_set_to(const char* name, std::string_view word);

std::optional<int> integer(const char* name, int least, int most);

/// 0 or 1; also off, on, no, yes, false, true.
std::optional<bool> flag(const char* name);

/// The index of the value among `words`.
std::optional<std::size_t> choice(const char* name, std::span<const std::string_view> words);

/// A number with the unit us, ms, s, min or h. A bare number is seconds.
std::optional<std::chrono::nanoseconds> duration(const char* name);

}  // namespace cofab::fabric::environment
