#pragma once

// The vocabulary of the Redis protocol, RESP2.

#include <fmt/format.h>

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <stdexcept>
#include <string>
#include <string_view>

namespace kv::resp {

/// Input after which the start of the next request cannot be found.
struct protocol_error : std::runtime_error {
  using runtime_error::runtime_error;
};

inline constexpr std::string_view line_end = "\r\n";
inline constexpr std::string_view ok = "+OK\r\n";
inline constexpr std::string_view pong = "+PONG\r\n";
inline constexpr std::string_view nil = "$-1\r\n";

inline void append_header(std::string& out, char type, std::size_t number) {
  const fmt::format_int digits(number);
  out += type;
  out.append(digits.data(), digits.size());
  out += line_end;
}

inline void append_integer(std::string& out, std::size_t value) { append_header(out, ':', value); }

inline void append_array(std::string& out, std::size_t size) { append_header(out, '*', size); }

inline void append_string(std::string& out, std::string_view value) {
  append_header(out, '$', value.size());
  out += value;
  out += line_end;
}

/// `text` may quote a client, whose line breaks would otherwise forge further replies.
inline std::string error(std::string_view text) {
  std::string out = "-ERR ";
  const auto unprintable = [](char each) { return each < ' ' || each > '~'; };
  std::ranges::replace_copy_if(text, std::back_inserter(out), unprintable, '?');
  out += line_end;
  return out;
}

}  // namespace kv::resp
