#include "core/inspect/json.hpp"

#include <cofab/inspect.hpp>

#include <nlohmann/json.hpp>

#include <array>

namespace cofab {
namespace detail {
namespace {

// The library's own hooks for conversion would clash with those of a program that uses it too.
using json = nlohmann::ordered_json;
using seconds = std::chrono::duration<double>;

template <class T, class Wanted>
concept is = std::same_as<std::remove_const_t<T>, Wanted>;

// Each calls `visit(name, member)` for all members, for writing and for reading.

// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument names a member.
#define COFAB_FIELD(member) visit(#member, whole.member)

void each_field(is<source_line> auto& whole, auto visit) { COFAB_FIELD(file), COFAB_FIELD(line); }

void each_field(is<counters> auto& whole, auto visit) {
  COFAB_FIELD(messages_sent), COFAB_FIELD(messages_received), COFAB_FIELD(bytes_sent);
  COFAB_FIELD(bytes_received), COFAB_FIELD(frames_sent), COFAB_FIELD(frames_received);
  COFAB_FIELD(unexpected_messages), COFAB_FIELD(stalls), COFAB_FIELD(stalled);
  COFAB_FIELD(steals), COFAB_FIELD(sleeps);
}

void each_field(is<pending_operation> auto& whole, auto visit) {
  COFAB_FIELD(name), COFAB_FIELD(where), COFAB_FIELD(cause), COFAB_FIELD(count), COFAB_FIELD(age);
  COFAB_FIELD(communicator), COFAB_FIELD(peer), COFAB_FIELD(any_source), COFAB_FIELD(tags);
  COFAB_FIELD(any_tag), COFAB_FIELD(bytes), COFAB_FIELD(collective), COFAB_FIELD(due);
  COFAB_FIELD(waits_for);
}

void each_field(is<open_epoch> auto& whole, auto visit) {
  COFAB_FIELD(kind), COFAB_FIELD(window), COFAB_FIELD(where), COFAB_FIELD(age);
  COFAB_FIELD(members), COFAB_FIELD(missing);
}

void each_field(is<unclaimed_message> auto& whole, auto visit) {
  COFAB_FIELD(source), COFAB_FIELD(communicator), COFAB_FIELD(tags), COFAB_FIELD(for_collective);
  COFAB_FIELD(count), COFAB_FIELD(bytes);
}

void each_field(is<lock_claim> auto& whole, auto visit) {
  COFAB_FIELD(rank), COFAB_FIELD(exclusive), COFAB_FIELD(held);
}

void each_field(is<lock_queue> auto& whole, auto visit) {
  COFAB_FIELD(window), COFAB_FIELD(target), COFAB_FIELD(claims);
}

void each_field(is<communicator_state> auto& whole, auto visit) {
  COFAB_FIELD(name), COFAB_FIELD(made_at), COFAB_FIELD(members), COFAB_FIELD(collectives_started);
}

void each_field(is<rank_state> auto& whole, auto visit) {
  COFAB_FIELD(rank), COFAB_FIELD(process), COFAB_FIELD(doing), COFAB_FIELD(answered);
  COFAB_FIELD(leaving), COFAB_FIELD(quiet), COFAB_FIELD(operations), COFAB_FIELD(epochs);
  COFAB_FIELD(unclaimed), COFAB_FIELD(locks), COFAB_FIELD(communicators), COFAB_FIELD(counts);
}

void each_field(is<finding> auto& whole, auto visit) {
  COFAB_FIELD(kind), COFAB_FIELD(ranks), COFAB_FIELD(lines), COFAB_FIELD(text);
}

void each_field(is<job_report> auto& whole, auto visit) {
  COFAB_FIELD(ranks), COFAB_FIELD(findings);
}

#undef COFAB_FIELD

constexpr auto names_of(awaited) {
  return std::to_array<std::string_view>({"message", "receive", "connection", "room", "transfer",
                                          "collective", "post", "completion", "lock", "timer",
                                          "task", "child", "library", "failure"});
}

constexpr auto names_of(activity) {
  return std::to_array<std::string_view>(
      {"waiting", "expecting", "running", "computing", "stopped", "ended", "absent"});
}

constexpr auto names_of(finding::sort) {
  return std::to_array<std::string_view>({"cycle", "near_miss", "missing_collective",
                                          "missing_post", "missing_complete", "held_lock",
                                          "busy_peer"});
}

template <class T>
concept json_scalar = std::is_arithmetic_v<T> || std::same_as<T, std::string>;

template <class T>
json value_for(const T& value) {
  if constexpr (json_scalar<T>) {
    return value;
  } else if constexpr (std::is_enum_v<T>) {
    return names_of(value).at(static_cast<std::size_t>(value));
  } else if constexpr (std::same_as<T, std::chrono::nanoseconds>) {
    return seconds(value).count();
  } else if constexpr (requires { value.has_value(); }) {
    return value ? value_for(*value) : json();
  } else if constexpr (std::ranges::range<T>) {
    json all = json::array();
    for (const auto& each : value) {
      all.push_back(value_for(each));
    }
    return all;
  } else {
    json all = json::object();
    each_field(value, [&](const char* name, const auto& field) { all[name] = value_for(field); });
    return all;
  }
}

template <class T>
void read_value(const json& source, T& value) {
  if constexpr (json_scalar<T>) {
    source.get_to(value);
  } else if constexpr (std::is_enum_v<T>) {
    constexpr auto names = names_of(T{});
    const auto found = std::ranges::find(names, source.get<std::string>());
    if (found == names.end()) {
      throw std::invalid_argument("an unknown word");
    }
    value = static_cast<T>(found - names.begin());
  } else if constexpr (std::same_as<T, std::chrono::nanoseconds>) {
    value = to_duration(seconds(source.get<double>()));
  } else if constexpr (requires { value.has_value(); }) {
    if (!source.is_null()) {
      read_value(source, value.emplace());
    }
  } else if constexpr (std::ranges::range<T>) {
    for (const json& each : source) {
      read_value(each, value.emplace_back());
    }
  } else {
    each_field(value, [&](const char* name, auto& field) { read_value(source.at(name), field); });
  }
}

std::string text_of(const json& value, int indent = -1) {
  return value.dump(indent, ' ', false, json::error_handler_t::replace);
}

}  // namespace

std::string json_string(std::string_view text) { return text_of(text); }

std::string encode_answer(const rank_state& state) { return text_of(value_for(state)); }

std::optional<rank_state> decode_answer(std::string_view text) try {
  rank_state state;
  read_value(json::parse(text), state);
  return state;
} catch (const std::exception&) {
  return std::nullopt;
}

}  // namespace detail

std::string to_json(const job_report& report) {
  return detail::text_of(detail::value_for(report), 2);
}

}  // namespace cofab
