// Messages of every size at which a transport changes its ways, and receives that are too short.

#include "support/checks.hpp"

#include <algorithm>
#include <array>

namespace cofab::test {
namespace {

constexpr std::size_t guard = 64;

/// Limits are a round size, give or take some 8-byte header words. This has the neighbours of each.
std::vector<std::size_t> interesting_sizes() {
  std::vector<std::size_t> sizes;
  for (std::size_t size = 0; size <= 130; ++size) {
    sizes.push_back(size);
  }
  // Lanes, batches, frames, eager limits, and multiples of the parts that a message is cut into.
  constexpr std::array<std::size_t, 13> limits{
      256, 1024, 2048, 4096, 8096, 8192, 16'000, 16'384, 31'904, 32'576, 32'768, 65'536, 131'072};
  for (const std::size_t limit : limits) {
    for (std::size_t size = limit - 64; size <= limit + 80; size += 8) {
      sizes.insert(sizes.end(), {size - 1, size, size + 1});
    }
  }
  // The pieces of a copy between processes.
  sizes.insert(sizes.end(), {2 * mib, 4 * mib - 1, 4 * mib, 4 * mib + 1, 8 * mib + 4097});
  return sizes;
}

enum class arrival { before_receive, after_receive };

struct route {
  int from;
  int to;
  arrival when;
  bool synchronous = false;
};

task<> send_side(comm world, route way, std::size_t size) {
  // An odd address, so that nothing can rely on alignment.
  buffer storage = pattern(size, size);
  storage.insert(storage.begin(), std::byte{});
  const auto data = std::span(storage).subspan(1);
  send_op send =
      way.synchronous ? world.ssend(way.to, data_tag, data) : world.send(way.to, data_tag, data);
  if (way.when == arrival::before_receive) {
    co_await when_all(send, world.send(way.to, signal_tag, nothing));
  } else {
    co_await world.recv(way.to, signal_tag, nothing);
    co_await send;
  }
}

template <class Receive>
auto receive_side(comm world, route way, Receive receive)
    -> task<result<decltype(receive.take())>> {
  if (way.when == arrival::before_receive) {
    co_await world.recv(way.from, signal_tag, nothing);
    co_return co_await as_result(receive);
  }
  auto both = co_await when_all(as_result(receive), world.send(way.from, signal_tag, nothing));
  co_return std::get<0>(std::move(both));
}

task<> receive_into_buffer(comm world, route way, std::size_t size, std::size_t capacity) {
  buffer storage = blank(guard + 1 + capacity + guard);
  const auto target = std::span(storage).subspan(guard + 1, capacity);
  const result<status> got =
      co_await receive_side(world, way, world.recv(way.from, data_tag, target));

  INFO(size, " bytes into ", capacity);
  const std::size_t filled = std::min(size, capacity);
  if (size <= capacity) {
    CHECK(*got == status{way.from, data_tag, size});
  } else {
    check_error(got, errc::truncated, way.from, std::to_string(size) + " bytes");
  }
  CHECK(has_pattern(target.first(filled), size));
  CHECK(is_blank(std::span(storage).first(guard + 1)));
  CHECK(is_blank(std::span(storage).subspan(guard + 1 + filled)));
}

task<> receive_message(comm world, route way, std::size_t size) {
  const result<message> got = co_await receive_side(world, way, world.recv(way.from, data_tag));
  CAPTURE(size);
  CHECK(got->status() == status{way.from, data_tag, size});
  CHECK(got->bytes().size() == size);
  CHECK(has_pattern(got->bytes(), size));
}

/// Without a capacity, it uses the form of receive that owns its bytes.
task<> transfer(comm world, route way, std::size_t size, std::optional<std::size_t> capacity) {
  std::vector<task<>> sides;
  if (world.rank() == way.from) {
    sides.push_back(send_side(world, way, size));
  }
  if (world.rank() == way.to) {
    sides.push_back(capacity ? receive_into_buffer(world, way, size, *capacity)
                             : receive_message(world, way, size));
  }
  co_await when_all(sides);
}

task<> check_every_size(comm world, int from, int to) {
  for (const std::size_t size : interesting_sizes()) {
    const route early{from, to, arrival::before_receive};
    const route late{from, to, arrival::after_receive};
    const route synchronous{from, to, size % 2 == 0 ? early.when : late.when, true};
    co_await transfer(world, early, size, size % 3 == 0 ? std::optional(size) : std::nullopt);
    co_await transfer(world, late, size, size % 3 != 0 ? std::optional(size) : std::nullopt);
    co_await transfer(world, synchronous, size, size + 5);
  }
}

task<> check_truncation(comm world, int from, int to) {
  using sizes = std::pair<std::size_t, std::size_t>;
  const std::vector<sizes> cases{{8, 4},           {1, 0},     {3000, 2999},  {30'000, 100},
                                 {30'000, 20'000}, {large, 0}, {large, 1000}, {large, large - 1},
                                 {4 * mib, mib}};
  for (const sizes& each : cases) {
    for (const arrival when : {arrival::before_receive, arrival::after_receive}) {
      for (const bool synchronous : {false, true}) {
        const route way{from, to, when, synchronous};
        co_await transfer(world, way, each.first, each.second);
        co_await transfer(world, way, 8, 8);
      }
    }
  }
}

/// Sends that start together share frames, so each size meets the end of a frame somewhere.
task<> check_batches(comm world) {
  const int peer = 1 - world.rank();
  std::vector<std::size_t> sizes = interesting_sizes();
  std::erase_if(sizes, [](std::size_t size) { return size > 20'000; });
  std::vector<send_op> sends;
  std::vector<recv_message_op> receives;
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    sends.push_back(world.send(peer, data_tag, pattern(sizes[i * i % sizes.size()], i)));
    receives.push_back(world.recv(peer, data_tag));
  }
  const auto all = co_await when_all(when_all(receives), when_all(sends));
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    const message& got = std::get<0>(all)[i];
    CHECK(got.bytes().size() == sizes[i * i % sizes.size()]);
    CHECK(has_pattern(got.bytes(), i));
  }
}

/// On one host, such frames take turns between the express line, the lane and the ring, and there
/// are enough of them for every count to wrap.
task<> check_small_frames(comm world) {
  const int peer = 1 - world.rank();
  const std::size_t count = expected_transport() == "shared memory" ? 70'000 : 2000;
  const auto size_of = [](std::size_t number) { return number * number % 301 >> number % 6; };
  const buffer data = pattern(600);
  const auto message_for = [&](std::size_t number) {
    return std::span(data).subspan(number % 293, size_of(number));
  };
  buffer got(300);
  std::size_t wrong = 0;
  for (std::size_t sent = 0, received = 0, round = 0; sent < count; ++round) {
    const std::size_t end = sent + 1 + round % 7;
    // In odd rounds rank 1 answers, and in even ones both send at once.
    for (const bool sending : {round % 2 == 0 || peer == 1, round % 2 == 1 && peer == 0}) {
      for (; sending && sent < end; ++sent) {
        co_await world.send(peer, data_tag, message_for(sent));
      }
      for (; !sending && received < end; ++received) {
        const status about = co_await world.recv(peer, data_tag, got);
        wrong +=
            std::ranges::equal(std::span(got).first(about.bytes), message_for(received)) ? 0U : 1U;
      }
    }
  }
  CHECK(wrong == 0);
}

JOB_TEST("a receive gets exactly the bytes that were sent and that fit") {
  SUBCASE("at every limit") { co_await check_every_size(world, 0, 1); }
  SUBCASE("when sends share frames") { co_await check_batches(world); }
  SUBCASE("in a long run of small frames") { co_await check_small_frames(world); }
  SUBCASE("when it is too short") { co_await check_truncation(world, 1, 0); }
}

JOB_TEST("the same holds for messages to oneself", .ranks = {1},
         .environment = {"COFAB_PROVIDER="}) {
  co_await check_every_size(world, 0, 0);
  co_await check_truncation(world, 0, 0);
}

task<> check_huge(comm world, std::size_t size) {
  if (world.rank() == 0) {
    co_await world.send(1, data_tag, pattern(size));
    co_return;
  }
  const message got = co_await world.recv(0, data_tag);
  CHECK(got.bytes().size() == size);
  CHECK(has_pattern(got.bytes()));
}

JOB_TEST("a message beyond 2 GiB or 4 GiB arrives whole" * slow(), .deadline = 900s) {
  co_await check_huge(world, (std::size_t{1} << 31) + 100);
  co_await check_huge(world, (std::size_t{1} << 32) + 1);
}

}  // namespace
}  // namespace cofab::test
