// What sends and receives promise: matching, order, and when they complete.

#include "support/checks.hpp"

#include <algorithm>
#include <array>
#include <thread>

namespace cofab::test {
namespace {

task<> check_tags(comm world, int peer) {
  constexpr std::array tags{tag{0},          tag{1},          tag{1ULL << 31},
                            tag{1ULL << 32}, tag{1ULL << 63}, max_tag};
  for (const tag label : tags) {
    co_await world.send(peer, label, label.value);
  }
  // The library's own messages must not be mistaken for those with the same number.
  co_await world.barrier();
  co_await world.barrier();
  for (std::size_t i = tags.size(); i-- != 0;) {
    std::uint64_t got = 7;
    const status about = co_await world.recv(peer, tags[i], got);
    CHECK(got == tags[i].value);
    CHECK(about == status{peer, tags[i], sizeof got});
  }
}

task<> check_empty_messages(comm world, int peer) {
  const auto all =
      co_await when_all(world.send(peer, tag{3}, nothing), world.ssend(peer, tag{4}, nothing),
                        world.recv(any_source, any_tag, nothing), world.recv(any_source, any_tag));
  CHECK(std::get<2>(all) == status{peer, tag{3}, 0});
  CHECK(std::get<3>(all).status() == status{peer, tag{4}, 0});
  CHECK(std::get<3>(all).bytes().empty());
}

task<> check_no_peer(comm world) {
  buffer untouched = blank(8);
  co_await world.ssend(no_peer, data_tag, pattern(large));
  co_await world.connect(no_peer);
  const status about = co_await world.recv(no_peer, any_tag, untouched);
  CHECK(about.source == -1);
  CHECK(about.bytes == 0);
  CHECK(is_blank(untouched));
  const message none = co_await world.recv(no_peer, data_tag);
  CHECK(none.bytes().empty());
}

/// Sends of all sizes and modes on one tag, for receives with every combination of wildcards.
task<> check_order(comm world, int peer) {
  constexpr std::array<std::size_t, 7> sizes{4, large, 0, 20'000, 1500, 70'000, 8};
  constexpr std::size_t count = 120;
  std::vector<send_op> sends;
  std::vector<recv_message_op> receives;
  for (std::size_t i = 0; i < count; ++i) {
    buffer data = pattern(sizes[i % sizes.size()], i);
    sends.push_back(i % 5 == 0 ? world.ssend(peer, data_tag, std::move(data))
                               : world.send(peer, data_tag, std::move(data)));
    receives.push_back(world.recv(i % 2 == 0 ? source_filter(peer) : any_source,
                                  i % 4 < 2 ? tag_filter(data_tag) : any_tag));
  }
  const auto all = co_await when_all(when_all(sends), when_all(receives));
  for (std::size_t i = 0; i < count; ++i) {
    const message& got = std::get<1>(all)[i];
    CHECK(got.status() == status{peer, data_tag, sizes[i % sizes.size()]});
    CHECK(has_pattern(got.bytes(), i));
  }
}

JOB_TEST("messages are matched as promised") {
  const int other = 1 - world.rank();
  SUBCASE("every 64-bit tag is distinct") { co_await check_tags(world, other); }
  SUBCASE("an empty message has a source and a tag") {
    co_await check_empty_messages(world, other);
  }
  SUBCASE("order holds across sizes, modes and wildcards") { co_await check_order(world, other); }
  SUBCASE("all that holds for messages to oneself, and no_peer does nothing") {
    co_await check_tags(world, world.rank());
    co_await check_empty_messages(world, world.rank());
    co_await check_order(world, world.rank());
    co_await check_no_peer(world);
  }
}

task<> check_ssend_waits(comm world) {
  co_await check_exchange(world, 1 - world.rank());
  if (world.rank() == 0) {
    co_await world.ssend(1, data_tag, 1);
    CHECK(announced("receiving"));
    co_return;
  }
  co_await sleep_for(50ms);  // Time in which a wrong ssend would complete.
  announce("receiving");
  co_await world.recv(0, data_tag);
}

task<> check_buffer_is_free(comm world) {
  constexpr std::array<std::size_t, 5> sizes{8, 3000, 12'000, 60'000, 4 * mib};
  for (const std::size_t size : sizes) {
    if (world.rank() == 0) {
      buffer data = pattern(size);
      co_await world.send(1, data_tag, data);
      std::ranges::fill(data, std::byte{0});
    } else {
      const message got = co_await world.recv(0, data_tag);
      CHECK(has_pattern(got.bytes()));
    }
  }
}

task<> check_busy_peer(comm world, int busy) {
  const int peer = 1 - world.rank();
  buffer got = blank(4 * mib);
  if (world.rank() == busy) {
    std::this_thread::sleep_for(100ms);
  }
  co_await when_all(world.send(peer, data_tag, pattern(got.size())),
                    world.recv(peer, data_tag, got));
  CHECK(has_pattern(got));
}

JOB_TEST("a send completes when it should", .environment = {"COFAB_PEER_TIMEOUT=20ms"}) {
  SUBCASE("ssend waits for its receive") { co_await check_ssend_waits(world); }
  SUBCASE("the buffer may be overwritten at once") { co_await check_buffer_is_free(world); }
  SUBCASE("a peer that computes for longer than the timeout delays it but is not dead") {
    co_await check_busy_peer(world, 0);
    co_await check_busy_peer(world, 1);
  }
}

/// Each rank stops calling the library as soon as its own operation is done.
task<> finish_and_block(comm world, std::size_t size, bool synchronous) {
  if (world.rank() == 0) {
    send_op send = synchronous ? world.ssend(1, data_tag, pattern(size))
                               : world.send(1, data_tag, pattern(size));
    co_await send;
    announce("sent");
    block_until("received");
  } else {
    buffer got = blank(size);
    co_await world.recv(0, data_tag, got);
    announce("received");
    block_until("sent");
    CHECK(has_pattern(got));
  }
}

/// The receiver's acknowledgement finds the link full of messages that nobody has read yet.
task<> acknowledge_behind_a_flood(comm world) {
  constexpr int count = 600;
  co_await check_exchange(world, 1 - world.rank());
  const buffer data = pattern(1000);
  if (world.rank() == 0) {
    co_await when_all(world.ssend(1, data_tag, nothing), world.send(1, signal_tag, nothing));
    announce("sent");
    for (int i = 0; i < count; ++i) {
      co_await world.recv(1, data_tag);
    }
    announce("drained");
    co_return;
  }
  co_await world.recv(0, signal_tag, nothing);
  std::vector<send_op> flood;
  flood.reserve(count);
  for (int i = 0; i < count; ++i) {
    flood.push_back(world.send(0, data_tag, data));
  }
  co_await when_all(when_all(flood), world.recv(0, data_tag, nothing));
  block_until("drained");
}

JOB_TEST("after an operation the peer needs nothing more, even on first contact") {
  SUBCASE("an empty ssend") { co_await finish_and_block(world, 0, true); }
  SUBCASE("a small send") { co_await finish_and_block(world, 8, false); }
  SUBCASE("a send of several frames") { co_await finish_and_block(world, 30'000, false); }
  SUBCASE("a large send") { co_await finish_and_block(world, 4 * mib, false); }
  SUBCASE("a large ssend") { co_await finish_and_block(world, 4 * mib, true); }
  SUBCASE("an acknowledgement that finds no room") { co_await acknowledge_behind_a_flood(world); }
}

JOB_TEST("a rank with several links owes nothing on any of them", .ranks = {4}) {
  constexpr std::array<std::string_view, 4> done{"0 done", "1 done", "2 done", "3 done"};
  SUBCASE("after synchronous sends") {
    if (world.rank() != 0) {
      co_await world.ssend(0, data_tag, nothing);
    }
    for (int left = world.rank() == 0 ? 3 : 0; left != 0; --left) {
      co_await world.recv(any_source, data_tag, nothing);
    }
  }
  SUBCASE("after a barrier") { co_await world.barrier(); }
  SUBCASE("after a large allgather") {
    buffer all(4 * large);
    co_await world.allgather(pattern(large), all);
  }
  announce(done[static_cast<std::size_t>(world.rank())]);
  std::ranges::for_each(done, block_until);
}

}  // namespace
}  // namespace cofab::test
