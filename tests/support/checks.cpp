#include "support/checks.hpp"

#include <fmt/core.h>

#include <thread>

namespace cofab::test {

bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

void check_error(const detail::outcome& got, errc code, int peer, std::string_view text,
                 std::source_location where) {
  INFO(fmt::format("{}:{} got \"{}\"", where.file_name(), where.line(), got.message()));
  CHECK(got.error() == make_error_code(code));
  CHECK(got.peer() == peer);
  CHECK(contains(got.message(), text));
}

void check_interrupted(const detail::outcome& got, std::source_location where) {
  check_error(got, errc::exception, -1, "interruption", where);
}

detail::outcome outcome_of(const std::function<void()>& call) {
  try {
    call();
    return {};
  } catch (const std::exception&) {
    return detail::outcome(std::current_exception());
  }
}

task<> check_exchange(comm world, int peer) {
  constexpr tag label{0xec};
  for (const std::size_t size : {std::size_t{8}, large}) {
    const buffer out = pattern(size, static_cast<std::uint64_t>(world.rank()));
    buffer in = blank(size);
    co_await when_all(world.send(peer, label, out), world.recv(peer, label, in));
    CHECK(has_pattern(in, static_cast<std::uint64_t>(peer)));
  }
}

task<> receive_counted(comm world, std::size_t size) {
  std::size_t count = 0;
  co_await world.recv(0, signal_tag, count);
  std::size_t wrong = 0;
  for (std::size_t i = 0; i < count; ++i) {
    const message got = co_await world.recv(0, data_tag);
    wrong += got.bytes().size() == size && has_pattern(got.bytes(), i) ? 0 : 1;
  }
  CHECK(wrong == 0);
  const std::optional<status> surplus = co_await world.try_probe(0, data_tag);
  CHECK(!surplus);
}

task<int> at_once(int value) { co_return value; }

task<> compute_until(const std::atomic<bool>& stop) {
  while (!stop) {
    std::this_thread::yield();
  }
  co_return;
}

task<> interrupt() {
  throw interruption();
  co_return;
}

task<> interrupt_on_signal(comm world, int from, tag label) {
  co_await world.recv(from, label, nothing);
  throw interruption();
}

}  // namespace cofab::test
