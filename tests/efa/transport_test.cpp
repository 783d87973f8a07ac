// cofab on the simulated EFA: RNR policies, registration, faults and forks.

#include "efa/simulation.hpp"
#include "fabric/ofi/backoff.hpp"
#include "support/system.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <set>

namespace cofab::test {
namespace {

constexpr const char* buffers_variable = "COFAB_SIM_EFA_BUFFERS";
constexpr const char* forced_variable = "COFAB_SIM_EFA_RNR_PERCENT";

/// Only a full queue causes RNR.
const std::vector<std::string> calm{"COFAB_SIM_EFA_RNR_PERCENT=0"};

rnr_resend natural_resender() { return on_direct() ? rnr_resend::cofab : rnr_resend::provider; }

task<> exchange(comm world) { return check_exchange(world, 1 - world.rank()); }

task<> send_numbers(comm world, std::uint64_t first, std::uint64_t end) {
  for (std::uint64_t i = first; i < end; ++i) {
    co_await world.send(1, data_tag, i);
  }
}

task<> receive_numbers(comm world, std::uint64_t count) {
  std::uint64_t misplaced = 0;
  for (std::uint64_t i = 0; i < count; ++i) {
    std::uint64_t got = count;
    co_await world.recv(0, data_tag, got);
    misplaced += got != i ? 1 : 0;
  }
  CHECK(misplaced == 0);
}

/// Rank 1 stops polling until "resume", and rank 0 goes on only once it has stopped.
task<> stall_rank_1(comm world) {
  co_await world.barrier();
  if (world.rank() == 1) {
    announce("stalled");
    block_until("resume");
  } else {
    co_await serve_until("stalled");
  }
}

rnr_policy policy_under(const rnr_options& rnr) {
  const runtime member({.rnr = rnr});
  return rnr_in_force(member.world());
}

RANK_TEST("the policy in force is read back from the endpoint",
          .environment = {"COFAB_RNR_BACKOFF_MIN=50us", "COFAB_RNR_BACKOFF_MAX=2ms"}) {
  for (int retry = 0; retry < 7; ++retry) {
    const rnr_policy policy = policy_under({.retry = retry, .deadline = 1s});
    CHECK(policy.transport == expected_transport());
    CHECK(policy.retry == retry);
    CHECK(policy.resend == natural_resender());
    CHECK(policy.backoff_min == 50us);
    CHECK(policy.backoff_max == 2ms);
    CHECK(policy.deadline == 1s);
  }
  CHECK(policy_under({.retry = 7}).retry == 7);
  CHECK_FALSE(policy_under({.retry = 7, .resend = rnr_resend::none}).resend);
  CHECK(policy_under({.resend = rnr_resend::none}).resend == rnr_resend::none);

  // Asking for the resender that this fabric lacks must not lose messages.
  const rnr_policy other =
      policy_under({.resend = on_direct() ? rnr_resend::provider : rnr_resend::cofab});
  CHECK(other.resend == natural_resender());
  CHECK(contains(other.note, "is not possible"));
  CHECK(policy_under({.resend = natural_resender()}).note.empty());

  const variable old_device("COFAB_SIM_EFA_FIXED_RETRY", "1");
  const rnr_policy fixed = policy_under({.retry = 0});
  CHECK(fixed.retry == 7);
  CHECK(contains(fixed.note, "cannot be set"));
}

task<> resume_once_stuck(comm world, bool visible) {
  while (visible && world.pressure(1).ready) {
    co_await sleep_for(1ms);
  }
  const auto before = processor_time();
  co_await sleep_for(300ms);
  CHECK((processor_time() - before) * 100 / 300ms < 25);
  co_await check_exchange(world, 2);
  announce("resume");
}

task<> send_past_the_queue(comm world, std::uint64_t count) {
  co_await send_numbers(world, 0, count);
  CHECK(announced("resume"));
}

/// Rank 0 sends more than rank 1 has buffers for, sleeps meanwhile, and still talks to rank 2.
task<> wait_for_stalled_receiver(comm world) {
  constexpr std::uint64_t count = 200;
  const bool resent_by_cofab = rnr_in_force(world).resend == rnr_resend::cofab;
  co_await stall_rank_1(world);
  if (world.rank() == 0) {
    co_await when_all(send_past_the_queue(world, count), resume_once_stuck(world, resent_by_cofab));
    CHECK((world.pressure(1).resends != 0) == resent_by_cofab);
  } else if (world.rank() == 1) {
    co_await receive_numbers(world, count);
  } else {
    co_await check_exchange(world, 0);
  }
}

/// The provider shows its back-off only by turning a send away, so one must be tried.
task<> see_back_off(comm world) {
  co_await stall_rank_1(world);
  if (world.rank() == 0) {
    std::uint64_t sent = 0;
    const back_pressure before = world.pressure(1);
    for (; world.pressure(1).ready; ++sent) {
      co_await world.bsend(1, data_tag, sent);
      co_await sleep_for(1ms);
    }
    CHECK(world.pressure(1).rnr_events > before.rnr_events);
    // The first may have been promised its room. The second waits where it can be withdrawn.
    co_await world.bsend(1, data_tag, sent++);
    co_await yield();
    check_error(co_await as_result(with_timeout(world.send(1, data_tag, -1L), 5ms)),
                errc::timed_out, 1);
    announce("resume");
    co_await world.ready(1);
    co_await world.send(1, signal_tag, sent);
  } else if (world.rank() == 1) {
    std::uint64_t sent = 0;
    co_await world.recv(0, signal_tag, sent);
    co_await receive_numbers(world, sent);
    const auto extra = co_await world.try_probe(0, data_tag);
    CHECK_FALSE(extra);
  }
}

/// Sends until one fails for lack of readiness, and returns how many did not.
task<std::uint64_t> send_until_refused(comm world, const char* explanation) {
  for (std::uint64_t sent = 0;; ++sent) {
    const result<> ended = co_await as_result(world.send(1, data_tag, sent));
    if (!ended) {
      check_error(ended, errc::receiver_not_ready, 1, explanation);
      co_return sent;
    }
  }
}

task<> meet_deadline(comm world) {
  co_await stall_rank_1(world);
  std::uint64_t sent = 0;
  if (world.rank() == 0) {
    const std::uint64_t refusals = simulation().not_ready;
    sent = co_await send_until_refused(world, "deadline");
    CHECK(simulation().not_ready == refusals);
    announce("resume");
    // Several windows' worth, with no answer but receipts.
    for (const std::uint64_t end = sent + 500; sent < end; ++sent) {
      co_await world.ready(1);
      co_await world.send(1, data_tag, sent);
    }
    co_await world.ready(1);
    co_await world.send(1, signal_tag, sent);
  } else if (world.rank() == 1) {
    co_await world.recv(0, signal_tag, sent);
    co_await receive_numbers(world, sent);
  }
}

/// Rank 2 tells rank 1 how many sends succeeded, since rank 0 no longer can.
task<> give_up_on_stalled_receiver(comm world) {
  co_await stall_rank_1(world);
  std::uint64_t sent = 0;
  if (world.rank() == 0) {
    sent = co_await send_until_refused(world, "rnr.resend = none");
    CHECK(sent > 16);
    check_error(co_await as_result(world.send(1, data_tag, sent)), errc::receiver_not_ready, 1);
    announce("resume");
    co_await world.send(2, signal_tag, sent);
  } else if (world.rank() == 2) {
    co_await world.recv(0, signal_tag, sent);
    co_await world.send(1, signal_tag, sent);
  } else {
    co_await world.recv(2, signal_tag, sent);
    co_await receive_numbers(world, sent);
    check_error(co_await as_result(world.recv(0, data_tag)), errc::peer_failed, 0, "gave up");
  }
}

RANK_TEST("each policy does as it says when a receiver stops polling", .ranks = {3},
          .environment = calm) {
  const variable few(buffers_variable, "80");
  SUBCASE("by default all arrives") { with_runtime(wait_for_stalled_receiver); }
  SUBCASE("so it does when the NIC retries for ever") {
    const std::uint64_t before = simulation().not_ready;
    with_runtime(wait_for_stalled_receiver, {.rnr = {.retry = 7, .resend = rnr_resend::none}});
    CHECK(simulation().not_ready == before);
  }
  SUBCASE("a peer in back-off is not ready") { with_runtime(see_back_off, {.rnr = {.retry = 0}}); }
  SUBCASE("a deadline fails the send and keeps the peer") {
    with_runtime(meet_deadline, {.rnr = {.deadline = 50ms}});
  }
  SUBCASE("without resends the peer is lost, and what had been sent arrives") {
    runtime member({.rnr = {.retry = 0, .resend = rnr_resend::none}});
    member.block_on(give_up_on_stalled_receiver(member.world()));
  }
}

/// Of mixed sizes, so that frames hold from one message to many, and some messages span frames.
std::size_t size_of_message(std::uint64_t number) {
  return number % 5000 == 1 ? 100'000 : number % 100 == 2 ? 20'000 : 8 + number * 7 % 900;
}

task<> stream_under_rnr(comm world, std::uint64_t count) {
  const std::uint64_t refusals = simulation().not_ready;
  std::vector<send_op> batch;
  std::uint64_t wrong = 0;
  for (std::uint64_t i = 0; i < count; ++i) {
    if (world.rank() == 1) {
      const message got = co_await world.recv(any_source, any_tag);
      const bool right =
          got.status() == status{0, tag{i}, size_of_message(i)} && has_pattern(got.bytes(), i);
      wrong += right ? 0 : 1;
      continue;
    }
    batch.push_back(world.send(1, tag{i}, pattern(size_of_message(i), i)));
    if (i % 1000 < 20 || batch.size() == 200) {
      co_await when_all(batch);
    }
  }
  co_await when_all(batch);
  co_await world.barrier();
  const auto extra = co_await world.try_probe(any_source, any_tag);
  CHECK_FALSE(extra);
  CHECK(wrong == 0);
  if (world.rank() == 0) {
    CHECK(simulation().not_ready - refusals > count / 100);
    CHECK((world.pressure(1).resends > count / 100) == on_direct());
  } else {
    CHECK((simulation().reordered != 0) == on_direct());
  }
}

void run_stream_under_rnr(std::uint64_t count) {
  const variable few(buffers_variable, "12");
  const variable often(forced_variable, "25");
  with_runtime([count](comm world) { return stream_under_rnr(world, count); },
               {.rnr = {.retry = 0, .backoff_min = 10us, .seed = 7}});
}

RANK_TEST("messages arrive once and in order under forced RNR") { run_stream_under_rnr(30'000); }

RANK_TEST("so do a million" * slow(), .deadline = 900s) { run_stream_under_rnr(1'000'000); }

/// A resend needs its sender, which here blocks outside the library after each operation.
task<> block_after_each_operation(comm world) {
  for (std::uint64_t round = 0; round < 60; ++round) {
    const std::size_t size = round % 3 == 0 ? large : round % 3 == 1 ? 30'000 : 0;
    if (world.rank() == 0) {
      const buffer data = pattern(size, round);
      send_op op = round % 2 == 0 ? world.send(1, data_tag, data) : world.ssend(1, data_tag, data);
      co_await op;
    } else {
      const message got = co_await world.recv(0, data_tag);
      CHECK(has_pattern(got.bytes(), round));
    }
    announce(std::to_string(round) + " at " + std::to_string(world.rank()));
    block_until(std::to_string(round) + " at " + std::to_string(1 - world.rank()));
  }
}

/// Returns how many registrations that took.
task<std::uint64_t> swap_parts(comm world, std::span<std::byte> out, std::span<std::byte> in) {
  const int peer = 1 - world.rank();
  const std::uint64_t before = simulation().registrations;
  for (std::size_t round = 0; round < 10; ++round) {
    std::ranges::copy(pattern(large, round), out.subspan(round).begin());
    co_await when_all(world.send(peer, data_tag, out.subspan(round, large)),
                      world.recv(peer, data_tag, in.subspan(3 * round, large)));
    CHECK(has_pattern(in.subspan(3 * round, large), round));
  }
  co_return simulation().registrations - before;
}

task<> register_once(comm world) {
  buffer out(large + 100);
  buffer in(large + 100);
  co_await swap_parts(world, out, in);  // The pool of frames grows meanwhile.
  const std::int64_t open = simulation().open_registrations;
  std::uint64_t made = co_await swap_parts(world, out, in);
  CHECK(made == 20);
  for (int again = 0; again < 2; ++again) {
    const registered_buffer kept_out(world, out);
    const registered_buffer kept_in(world, in);
    made = co_await swap_parts(world, out, in);
    CHECK(made == 2);
  }
  co_await world.barrier();
  co_await sleep_for(1ms);
  CHECK(simulation().open_registrations == open);

  // A transfer that reaches beyond the registered part cannot use it.
  const registered_buffer front(world, std::span(in).first(large - 1));
  made = co_await swap_parts(world, out, in);
  CHECK(made == 20);
}

task<> use_window(comm world) {
  const int peer = 1 - world.rank();
  buffer data = pattern(2 * large);
  const std::span out = std::span(data).first(large);
  const std::span in = std::span(data).last(large);
  const registered_buffer kept(world, data);
  auto win = co_await window<std::byte>::allocate(world, 2 * large);
  auto epoch = co_await win.fence();
  const std::uint64_t transfers = simulation().transfers;
  const std::uint64_t registrations = simulation().registrations;
  for (const std::size_t offset : {std::size_t{0}, std::size_t{7}, large}) {
    co_await epoch.put(peer, offset, out);
    co_await epoch.next();
    CHECK(has_pattern(win.local().subspan(offset, large)));
    co_await epoch.get(peer, offset, in);
    co_await epoch.next();
    CHECK(has_pattern(in));
  }
  CHECK(simulation().transfers - transfers == 6);
  CHECK(simulation().registrations - registrations == 2);
  co_await epoch.close();
  co_await win.close();
}

task<> move_without_rma(comm world) {
  const std::uint64_t before = simulation().transfers;
  const buffer out = pattern(2 * mib);
  buffer in(out.size());
  co_await when_all(world.send(1 - world.rank(), data_tag, out),
                    world.recv(1 - world.rank(), data_tag, in));
  CHECK(has_pattern(in));
  CHECK(simulation().transfers == before);
}

task<> fork_then_signal(comm world) {
  co_await yield();
  const pid_t child = ::fork();
  if (child == 0) {
    ::_exit(0);
  }
  int status = -1;
  ::waitpid(child, &status, 0);
  CHECK(status == 0);
  co_await world.send(0, signal_tag, nothing);
}

task<> fork_with_receive_posted(comm world) {
  if (world.rank() == 0) {
    co_await world.recv(1, signal_tag, nothing);
    co_await world.send(1, data_tag, pattern(4 * mib));
    co_return;
  }
  buffer in = blank(4 * mib);
  const registered_buffer kept(world, in);
  co_await when_all(world.recv(0, data_tag, in), fork_then_signal(world));
  CHECK(has_pattern(in));
}

task<> meet_fault(comm world) {
  if (world.rank() == 0) {
    check_error(co_await as_result(send_numbers(world, 0, 100)), errc::peer_failed, 1, "fault");
  } else {
    check_error(co_await as_result(world.recv(0, signal_tag)), errc::peer_failed, 0);
  }
}

RANK_TEST("the provider's demands are met", .environment = calm) {
  SUBCASE("a buffer is registered once") { with_runtime(register_once); }
  SUBCASE("also for a window's puts and gets") { with_runtime(use_window); }
  SUBCASE("also where registrations are bound to the endpoint") {
    const variable bound("COFAB_SIM_EFA_MR_ENDPOINT", "1");
    with_runtime(register_once);
    with_runtime(use_window);
    CHECK(simulation().open_registrations == 0);
  }
  SUBCASE("memory that cannot be registered travels in frames") {
    const variable limit("COFAB_SIM_EFA_LARGEST_REGISTRATION", "1000000");
    with_runtime(move_without_rma);
  }
  SUBCASE("a completed operation owes no resend") {
    const variable often(forced_variable, "50");
    with_runtime(block_after_each_operation, {.rnr = {.retry = 0}});
  }
  SUBCASE("a fork harms no posted receive") { with_runtime(fork_with_receive_posted); }
  SUBCASE("a fault in the event queue fails the links, not the process") {
    const variable fault("COFAB_SIM_EFA_FAULT_AFTER", this_rank() == 0 ? "20" : "");
    runtime member;
    member.block_on(meet_fault(member.world()));
  }
  SUBCASE("a write to a key that we have closed harms no link") {
    const variable stale("COFAB_SIM_EFA_STALE_KEY_AFTER", "2");
    with_runtime(exchange);
  }
  SUBCASE("ranks on different fabrics refuse each other") {
    runtime member({.provider = this_rank() == 0 ? "efa" : "efa-direct"});
    const result<> met = member.block_on(as_result(exchange(member.world())));
    check_error(met, errc::handshake_refused, 1 - this_rank());
  }
}

void require_abort_on_fork(const outcome& ended) {
  CHECK(ended.status != 0);
  CHECK(contains(ended.err, "forked without FI_EFA_FORK_SAFE"));
}

JOB_TEST("the user's own FI_EFA_FORK_SAFE stands", .environment = {"FI_EFA_FORK_SAFE=0"},
         .verdict = require_abort_on_fork) {
  co_await fork_with_receive_posted(world);
}

TEST_CASE("waits double within their bounds, with jitter that follows the seed") {
  const auto waits_from = [](int seed) {
    fabric::ofi::backoff waits(100us, 10ms, {seed});
    std::vector<std::chrono::nanoseconds> drawn;
    std::chrono::nanoseconds ceiling = 100us;
    for (int round = 0; round < 20; ++round) {
      ceiling = std::min<std::chrono::nanoseconds>(2 * ceiling, 10ms);
      drawn.push_back(waits.next());
      CHECK((drawn.back() >= ceiling / 2 && drawn.back() <= ceiling));
    }
    waits.reset();
    CHECK(waits.next() <= 200us);
    return drawn;
  };
  const auto first = waits_from(1);
  CHECK(first == waits_from(1));
  CHECK(first != waits_from(2));
  CHECK(std::set(first.begin(), first.end()).size() == first.size());

  constexpr auto longest = std::chrono::nanoseconds::max();
  CHECK(fabric::ofi::backoff(longest, longest, {1}).next() > 24h);
}

}  // namespace
}  // namespace cofab::test
