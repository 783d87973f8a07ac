#pragma once

// What ranks send each other: a run of operations one way, and a run of answers back.

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

namespace kv {

enum class verb : char { get, set, del };

struct operation {
  verb what;
  std::string_view key;
  std::string_view value{};
};

struct answer {
  bool found = false;
  std::string_view value{};
};

namespace wire {

inline void append_field(std::string& out, std::string_view field) {
  const auto size = static_cast<std::uint32_t>(field.size());
  out.append(reinterpret_cast<const char*>(&size), sizeof size);
  out += field;
}

inline std::string_view take_bytes(std::string_view& in, std::size_t count) {
  const std::string_view taken = in.substr(0, count);
  in = in.substr(count);
  return taken;
}

inline std::string_view take_field(std::string_view& in) {
  std::uint32_t size = 0;
  std::memcpy(&size, take_bytes(in, sizeof size).data(), sizeof size);
  return take_bytes(in, size);
}

inline void append(std::string& out, const operation& next) {
  out += static_cast<char>(next.what);
  append_field(out, next.key);
  append_field(out, next.value);
}

inline void append(std::string& out, const answer& next) {
  out += static_cast<char>(next.found);
  append_field(out, next.value);
}

inline operation take_operation(std::string_view& in) {
  return {static_cast<verb>(take_bytes(in, 1).front()), take_field(in), take_field(in)};
}

inline answer take_answer(std::string_view& in) {
  return {take_bytes(in, 1).front() != 0, take_field(in)};
}

}  // namespace wire
}  // namespace kv
