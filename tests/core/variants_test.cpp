// Probes, receives that do not wait, persistent handles, and messages made of pieces.

#include "support/checks.hpp"

#include <algorithm>

namespace cofab::test {
namespace {

constexpr std::array<std::size_t, 5> message_sizes{0, 8, 30'000, large, 2 * mib};

/// Each probe starts before its message is sent.
task<> check_probe(comm world, int peer) {
  for (const std::size_t size : message_sizes) {
    const status expected{peer, tag{size + 10}, size};
    if (world.rank() == 0) {
      co_await world.recv(peer, signal_tag, nothing);
      co_await world.ssend(peer, expected.tag, pattern(size));
      co_await world.recv(peer, signal_tag, nothing);
      co_await world.send(peer, expected.tag, pattern(size));
      continue;
    }
    for (int both_modes = 0; both_modes < 2; ++both_modes) {
      const auto seen =
          co_await when_all(world.probe(any_source, any_tag), world.probe(peer, expected.tag),
                            world.send(peer, signal_tag, nothing));
      CHECK(std::get<0>(seen) == expected);
      CHECK(std::get<1>(seen) == expected);
      const std::optional<status> again = co_await world.try_probe(peer, any_tag);
      CHECK(again == expected);
      buffer data(size);
      co_await world.recv(peer, expected.tag, data);
      CHECK(has_pattern(data));
    }
  }
}

/// A message that a receive has matched is hidden from all others, even while its data moves.
task<> check_matched_is_hidden(comm world, int peer) {
  for (const std::size_t size : message_sizes) {
    if (world.rank() == 0) {
      co_await world.recv(peer, signal_tag, nothing);
      co_await when_all(world.ssend(peer, data_tag, pattern(size)), world.send(peer, data_tag, 1));
      continue;
    }
    const auto all = co_await when_all(world.probe(peer, data_tag), world.recv(peer, data_tag),
                                       world.send(peer, signal_tag, nothing));
    CHECK(std::get<0>(all).bytes == sizeof(int));
    CHECK(std::get<1>(all).bytes().size() == size);
    co_await world.recv(peer, data_tag);
  }
}

task<> check_nothing_there(comm world, int peer) {
  const comm other = co_await world.dup();
  co_await when_all(other.send(peer, data_tag, 1), other.probe(peer, data_tag));
  int value = -1;
  const auto all =
      co_await when_all(world.try_recv(peer, data_tag, value), world.try_recv(any_source, any_tag),
                        world.try_probe(any_source, any_tag));
  CHECK(!std::get<0>(all));
  CHECK(!std::get<1>(all));
  CHECK(!std::get<2>(all));
  check_error(co_await as_result(with_timeout(world.probe(any_source, any_tag), 1ms)),
              errc::timed_out);
  co_await world.barrier();
  // None of them has stayed behind to take this.
  co_await world.send(peer, data_tag, 5);
  const message got = co_await world.recv(peer, data_tag);
  CHECK(got.as<int>()[0] == 5);
  CHECK(value == -1);
}

/// Nothing but `try_recv` drives the receiver, from first contact on.
task<> check_try_recv(comm world, int peer) {
  for (const std::size_t size : message_sizes) {
    if (world.rank() == 0) {
      co_await world.bsend(peer, data_tag, pattern(size));
    }
    std::optional<message> got;
    while (!got) {
      got = co_await world.try_recv(peer, data_tag);
    }
    CHECK(got->status() == status{peer, data_tag, size});
    CHECK(has_pattern(got->bytes()));
    if (world.rank() == 1) {
      co_await world.bsend(peer, data_tag, got->bytes());
    }
  }
}

task<> check_try_truncates(comm world, int peer) {
  co_await world.barrier();
  co_await world.send(peer, data_tag, std::uint64_t{3});
  std::uint32_t too_short = 0;
  co_await world.probe(peer, data_tag);
  check_error(co_await as_result(world.try_recv(peer, data_tag, too_short)), errc::truncated, peer,
              "try_recv from");
}

task<> check_variants_with_no_peer(comm world) {
  int value = 5;
  co_await when_all(world.bsend(no_peer, data_tag, value), world.flush(no_peer),
                    world.ready(no_peer), world.persistent_send(no_peer, data_tag, value));
  const auto all = co_await when_all(
      world.probe(no_peer, data_tag), world.try_probe(no_peer, data_tag),
      world.try_recv(no_peer, data_tag, value), world.persistent_recv(no_peer, data_tag, value));
  const status none{-1, data_tag, 0};
  CHECK(all == std::tuple(none, std::optional(none), std::optional(none), none));
  const many_status many = co_await world.recv_many(no_peer, data_tag, value);
  CHECK(many.count == 0);
  CHECK(value == 5);
}

recv_op receive_anything(comm moved_in, int& value) {
  return moved_in.recv(any_source, any_tag, value);
}

task<> check_outliving_receive(comm world, int peer) {
  comm other = co_await world.dup();
  int value = 0;
  co_await other.bsend(peer, data_tag, 6);
  recv_op late = receive_anything(std::exchange(other, comm()), value);
  const status got = co_await late;
  CHECK(got.source == peer);
  CHECK(value == 6);
}

task<> check_wildcards_in_order(comm world, int peer) {
  constexpr std::size_t count = 30;
  std::vector<buffer> spaces(count, blank(count * 1000));
  std::vector<recv_op> receives;
  std::vector<send_op> sends;
  for (std::size_t i = 0; i < count; ++i) {
    receives.push_back(world.recv(any_source, any_tag, spaces[i]));
    sends.push_back(world.send(peer, tag{count - i}, pattern(i * 1000, i)));
  }
  const auto both = co_await when_all(when_all(receives), when_all(sends));
  for (std::size_t i = 0; i < count; ++i) {
    CHECK(std::get<0>(both)[i] == status{peer, tag{count - i}, i * 1000});
    CHECK(has_pattern(std::span(spaces[i]).first(i * 1000), i));
  }
}

task<> check_many_wildcard_transfers(comm world, std::size_t size) {
  std::vector<buffer> spaces(32);
  std::vector<recv_op> receives;
  std::vector<send_op> sends;
  for (std::size_t i = 0; i < spaces.size(); ++i) {
    if (world.rank() == 0) {
      sends.push_back(world.send(1, data_tag, pattern(size, i)));
    } else {
      spaces[i].resize(size);
      receives.push_back(world.recv(any_source, any_tag, spaces[i]));
    }
  }
  co_await when_all(when_all(receives), when_all(sends));
  for (std::size_t i = 0; i < spaces.size() && world.rank() == 1; ++i) {
    CHECK(has_pattern(spaces[i], i));
  }
}

task<> check_joined(comm world, int peer) {
  const std::vector<double> body(100'000, 0.5);
  const std::string trailer = "end";
  co_await when_all(world.bsend(peer, data_tag, joined(std::uint64_t{7}, body, trailer)),
                    world.send(peer, signal_tag, joined(1, nothing, 2)));
  const message got = co_await world.recv(peer, data_tag);
  CHECK(got.as<std::uint64_t>(0, 1)[0] == 7);
  CHECK(std::ranges::equal(got.as<double>(8, body.size()), body));
  CHECK(std::ranges::equal(got.as<char>(8 + 8 * body.size()), trailer));
  const auto view = [&](std::size_t offset, std::size_t count) {
    return outcome_of([&] { static_cast<void>(got.as<double>(offset, count)); });
  };
  check_error(view(4, 1), errc::invalid_argument, -1, "aligned");
  check_error(view(8, body.size() + 1), errc::out_of_range, -1, "past");
  check_error(view(mib, 0), errc::out_of_range, -1, "past");
  std::array<int, 2> pair{};
  co_await world.recv(peer, signal_tag, pair);
  CHECK(pair == std::array{1, 2});
}

JOB_TEST("a message can be looked for, and made of pieces") {
  const int peer = 1 - world.rank();
  SUBCASE("a probe waits for it and leaves it") { co_await check_probe(world, peer); }
  SUBCASE("a matched one is hidden") { co_await check_matched_is_hidden(world, peer); }
  SUBCASE("looking in vain leaves no trace") { co_await check_nothing_there(world, peer); }
  SUBCASE("a loop of try_recv gets any size") { co_await check_try_recv(world, peer); }
  SUBCASE("try_recv truncates as recv does") { co_await check_try_truncates(world, peer); }
  SUBCASE("no_peer does nothing") { co_await check_variants_with_no_peer(world); }
  SUBCASE("wildcard receives match in order") { co_await check_wildcards_in_order(world, peer); }
  SUBCASE("and take 32 large ones at once") {
    co_await check_many_wildcard_transfers(world, large);
  }
  SUBCASE("and may outlive their communicator") { co_await check_outliving_receive(world, peer); }
  SUBCASE("pieces arrive as one message") { co_await check_joined(world, peer); }
}

JOB_TEST("wildcard receives take 32 messages of 10 MiB at once" * slow()) {
  co_await check_many_wildcard_transfers(world, 10 * mib);
}

task<> check_reuse(comm world, int peer, send_mode mode, std::size_t size) {
  buffer out(size);
  buffer in(size);
  const persistent_send_handle send = world.persistent_send(peer, data_tag, out, mode);
  const persistent_recv_handle recv = world.persistent_recv(any_source, any_tag, in);
  for (std::uint64_t round = 0; round < 10; ++round) {
    std::ranges::copy(pattern(size, round), out.begin());
    const auto both = co_await when_all(recv, send);
    CHECK(std::get<0>(both) == status{peer, data_tag, size});
    CHECK(has_pattern(in, round));
  }
}

task<> check_modes_differ(comm world, int peer) {
  const buffer data = pattern(large);
  const auto synchronous = world.persistent_send(peer, data_tag, 1, send_mode::synchronous);
  check_error(co_await as_result(with_timeout(synchronous, 2ms)), errc::timed_out, peer);
  co_await world.persistent_send(peer, data_tag, data, send_mode::buffered);
  co_await world.barrier();
  const message first = co_await world.recv(peer, data_tag);
  CHECK(first.bytes().size() == large);
  int value = 0;
  co_await when_all(synchronous, world.recv(peer, data_tag, value));
  CHECK(value == 1);
}

/// A large buffered send goes before each use of the handle, whose message is by turns there
/// already and yet to be sent. Nothing of one operation may show in the next.
task<> check_after_buffered_send(comm world, std::uint64_t rounds) {
  buffer bulk = pattern(large);
  std::uint64_t reply = 0;
  const persistent_recv_handle recv = world.persistent_recv(1, any_tag, reply);
  for (std::uint64_t round = 0; round < rounds; ++round) {
    if (world.rank() == 1) {
      co_await world.recv(0, data_tag, bulk);
      co_await world.send(0, tag{round}, round);
      continue;
    }
    status got;
    if (round % 2 == 0) {
      co_await world.bsend(1, data_tag, bulk);
      co_await world.probe(1, tag{round});
      got = co_await recv;
    } else {
      const auto both = co_await when_all(recv, world.bsend(1, data_tag, bulk));
      got = std::get<0>(both);
    }
    CHECK(got == status{1, tag{round}, 8});
    CHECK(reply == round);
  }
  CHECK(has_pattern(bulk));
}

/// The last of the rivals to be refused sends what the one that got through waits for.
task<> await_as_rival(comm world, persistent_recv_handle recv, std::atomic<int>& refused) {
  const result<status> got = co_await as_result(recv);
  if (!got) {
    check_error(got, errc::invalid_argument, world.rank(), "in flight");
    if (++refused == 3) {
      co_await world.send(world.rank(), data_tag, 9);
    }
  }
}

task<> fail_beside(comm world, persistent_recv_handle recv) {
  check_error(co_await as_result(when_all(recv, sleep_for(for_ever))), errc::invalid_argument,
              world.rank(), "in flight");
  co_await world.send(world.rank(), data_tag, 4);
}

task<> check_in_flight(comm world) {
  int value = 0;
  const persistent_recv_handle recv = world.persistent_recv(world.rank(), data_tag, value);
  CHECK(!recv.in_flight());
  const auto unanswered = world.persistent_recv(world.rank(), max_tag, nothing);
  auto race = when_any(unanswered, yield());
  co_await race;
  CHECK(!unanswered.in_flight());
  for (int round = 0; round < 200; ++round) {
    std::atomic<int> refused = 0;
    value = 0;
    co_await when_all(await_as_rival(world, recv, refused), await_as_rival(world, recv, refused),
                      await_as_rival(world, recv, refused), await_as_rival(world, recv, refused));
    CHECK(refused == 3);
    CHECK(value == 9);
  }
  // The cancellation that follows a refusal must not reach the transfer under way.
  co_await when_all(recv, fail_beside(world, recv));
  CHECK(value == 4);
  check_interrupted(co_await as_result(when_all(recv, interrupt())));
  CHECK(!recv.in_flight());
}

task<> check_ranges_of_handles(comm world, int peer) {
  std::array<int, 8> out{};
  std::array<int, 8> in{};
  std::vector<persistent_send_handle> sends;
  std::vector<persistent_recv_handle> receives;
  for (std::size_t i = 0; i < out.size(); ++i) {
    sends.push_back(world.persistent_send(peer, data_tag, out[i]));
    receives.push_back(world.persistent_recv(peer, data_tag, in[i]));
  }
  for (int round = 0; round < 3; ++round) {
    std::ranges::generate(out, [next = round]() mutable { return ++next; });
    const auto both = co_await when_all(when_all(receives), when_all(sends));
    CHECK(std::get<0>(both).size() == in.size());
    CHECK(in == out);
  }
}

JOB_TEST("a persistent handle does one transfer for each await") {
  const int peer = 1 - world.rank();
  SUBCASE("in every mode and size") {
    for (const send_mode mode :
         {send_mode::standard, send_mode::synchronous, send_mode::buffered}) {
      for (const std::size_t size : {std::size_t{0}, std::size_t{8}, large}) {
        co_await check_reuse(world, peer, mode, size);
      }
    }
    co_await check_modes_differ(world, peer);
  }
  SUBCASE("after a buffered send") { co_await check_after_buffered_send(world, 100); }
  SUBCASE("and refuses a second await meanwhile") { co_await check_in_flight(world); }
  SUBCASE("also in a range") { co_await check_ranges_of_handles(world, peer); }
}

JOB_TEST("a persistent receive follows a thousand buffered sends" * slow()) {
  co_await check_after_buffered_send(world, 1000);
}

}  // namespace
}  // namespace cofab::test
