#pragma once

#include "support/data.hpp"
#include "support/job.hpp"

#include <atomic>

namespace cofab::test {

/// The payload of a message that only signals.
inline constexpr std::span<std::byte> nothing;

inline constexpr tag data_tag{1};
inline constexpr tag signal_tag{2};

inline constexpr auto for_ever = std::chrono::hours::max();

bool contains(std::string_view text, std::string_view part);

/// Checks that a `result` failed with `code`, concerns `peer`, and has `text` in its message.
void check_error(const detail::outcome& got, errc code, int peer = -1, std::string_view text = {},
                 std::source_location where = std::source_location::current());

/// What `call` throws, if anything.
detail::outcome outcome_of(const std::function<void()>& call);

/// Both ranks call this. It checks that small and large messages pass between them.
task<> check_exchange(comm world, int peer);

/// Takes a count from rank 0, and checks that exactly so many numbered patterns have come with it.
task<> receive_counted(comm world, std::size_t size);

task<int> at_once(int value);

/// Holds its worker, without a single wait, until `stop` is set.
task<> compute_until(const std::atomic<bool>& stop);

/// Each throws an `interruption`, which under `when_all` cancels its siblings.
task<> interrupt();
task<> interrupt_on_signal(comm world, int from, tag label = signal_tag);

struct interruption : std::runtime_error {
  interruption() : std::runtime_error("interruption") {}
};

void check_interrupted(const detail::outcome& got,
                       std::source_location where = std::source_location::current());

/// Awaits `op` and notes how it ended, which `when_all` does not tell once a sibling has failed.
template <class Op>
task<> record(Op op, std::error_code& ending) {
  try {
    static_cast<void>(co_await op);
    ending = {};
  } catch (const error& thrown) {
    ending = thrown.code();
  }
}

}  // namespace cofab::test
