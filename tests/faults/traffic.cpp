#include "faults/traffic.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

namespace cofab::test {
namespace {

/// For the express line, a run, one frame, several frames, and a rendezvous.
constexpr std::array<std::size_t, 5> sizes{8, 100, 3000, 40 * kib, large};

/// Each rank has one in every part of the window. It is large enough for RMA.
constexpr std::size_t slot = 72 * kib;

class traffic {
 public:
  traffic(comm world, std::uint64_t round, int doomed)
      : world_(std::move(world)), self_(world_.rank()), round_(round), doomed_(doomed) {
    for (int distance = 1; distance < world_.size(); ++distance) {
      others_.push_back((self_ + distance) % world_.size());
    }
  }

  task<> messages() {
    std::vector<task<>> parts;
    for (const int peer : others_) {
      parts.push_back(attempt(send_to(peer), peer));
      parts.push_back(attempt(receive_from(peer), peer));
    }
    parts.push_back(receive_from_any());
    parts.push_back(meet());
    co_await when_all(parts);
  }

  task<> epochs() {
    const result<> ended = co_await as_result(use_window());
    // A survivor whose epoch fails aborts it, and the others may hear of that first.
    if (!ended && (doomed_ < 0 || ended.error() != errc::epoch_aborted)) {
      check_excused(ended);
    }
  }

 private:
  using bytes = std::span<const std::byte>;

  [[nodiscard]] std::uint64_t stamp(int from, int to, std::size_t step) const {
    return ((round_ * 16 + static_cast<unsigned>(from)) * 16 + static_cast<unsigned>(to)) * 16 +
           step;
  }

  [[nodiscard]] tag label(std::uint64_t kind) const { return tag{100 + 2 * round_ + kind}; }

  void check_excused(const result<>& ended) const {
    INFO(fmt::format("rank {} is doomed, and round {} got \"{}\"", doomed_, round_,
                     ended.message()));
    REQUIRE(doomed_ >= 0);
    check_error(ended, errc::peer_failed, doomed_, fmt::format("rank {}", doomed_));
  }

  /// `work` may fail only if it needs the doomed rank.
  task<> attempt(task<> work, int needed) {
    const result<> ended = co_await as_result(work);
    if (!ended) {
      REQUIRE_MESSAGE(needed == doomed_, ended.message());
      check_excused(ended);
    }
  }

  task<> send_to(int peer) {
    co_await world_.send(peer, label(1), pattern(500, stamp(self_, peer, 0)));
    for (std::size_t step = 0; step < 3 * sizes.size(); ++step) {
      const buffer data = pattern(sizes[step % sizes.size()], stamp(self_, peer, step));
      if (step % 3 == 0) {
        co_await world_.send(peer, label(0), data);
      } else if (step % 3 == 1) {
        co_await world_.bsend(peer, label(0), data);
      } else {
        co_await world_.ssend(peer, label(0), data);
      }
    }
    co_await world_.flush(peer);
  }

  task<> receive_from(int peer) {
    for (std::size_t step = 0; step < 3 * sizes.size(); ++step) {
      buffer data = blank(sizes[step % sizes.size()]);
      const status got = co_await world_.recv(peer, label(0), data);
      CHECK(got.bytes == data.size());
      CHECK(has_pattern(data, stamp(peer, self_, step)));
    }
  }

  task<> receive_from_any() {
    std::vector<int> missing = others_;
    std::erase(missing, doomed_);
    while (!missing.empty()) {
      const message got = co_await world_.recv(any_source, label(1));
      const int source = got.status().source;
      CHECK((std::erase(missing, source) == 1 || source == doomed_));
      CHECK(got.bytes().size() == 500);
      CHECK(has_pattern(got.bytes(), stamp(source, self_, 0)));
    }
  }

  task<> meet() {
    co_await attempt(world_.barrier(), doomed_);
    for (const std::size_t size : {std::size_t{64}, slot}) {
      co_await attempt(broadcast(size), doomed_);
      co_await attempt(allreduce(size), doomed_);
      co_await attempt(alltoall(size), doomed_);
    }
    co_await attempt(use_copy_of_world(), doomed_);
  }

  task<> broadcast(std::size_t size) {
    const int root = static_cast<int>(round_) % world_.size();
    buffer data = self_ == root ? pattern(size, round_) : blank(size);
    co_await world_.broadcast(root, data);
    CHECK(has_pattern(data, round_));
  }

  task<> allreduce(std::size_t size) {
    std::vector<std::uint64_t> values(size / 8, (round_ + 1) << self_);
    co_await world_.allreduce(values, sum);
    CHECK(values == std::vector(size / 8, ((round_ + 1) << world_.size()) - (round_ + 1)));
  }

  task<> alltoall(std::size_t size) {
    buffer out;
    for (int to = 0; to < world_.size(); ++to) {
      const buffer part = pattern(size, stamp(self_, to, 0));
      out.insert(out.end(), part.begin(), part.end());
    }
    buffer in = blank(out.size());
    co_await world_.alltoall(out, in);
    check_parts(in, size, size, 0);
  }

  void check_parts(bytes all, std::size_t stride, std::size_t size, std::size_t step) const {
    for (const int from : others_) {
      CHECK(has_pattern(all.subspan(static_cast<std::size_t>(from) * stride, size),
                        stamp(from, self_, step)));
    }
  }

  task<> use_copy_of_world() {
    const comm copy = co_await world_.dup();
    co_await copy.barrier();
  }

  task<> put_to_all(const remote_access<std::byte>& epoch, std::size_t size, std::size_t step) {
    for (const int target : others_) {
      co_await epoch.put(target, own_slot(), pattern(size, stamp(self_, target, step)));
    }
  }

  [[nodiscard]] std::size_t own_slot() const { return static_cast<std::size_t>(self_) * slot; }

  task<> use_window() {
    buffer memory(slot * static_cast<std::size_t>(world_.size()));
    auto making = round_ % 2 == 0 ? window<std::byte>::allocate(world_, memory.size())
                                  : window<std::byte>::attach(world_, memory);
    const window<std::byte> win = co_await making;
    const group everybody(others_);
    std::size_t step = 0;
    for (const std::size_t size : {std::size_t{24}, slot}) {
      const auto exposure = co_await win.post(everybody);
      const auto access = co_await win.start(everybody);
      co_await put_to_all(access, size, ++step);
      co_await access.complete();
      co_await exposure.wait();
      check_parts(win.local(), slot, size, step);

      const auto fence = co_await win.fence();
      co_await put_to_all(fence, size, ++step);
      co_await fence.next();
      check_parts(win.local(), slot, size, step);
      co_await fence.close();

      // All write to the same place, which only the lock makes safe.
      for (int target = 0; target < world_.size(); ++target) {
        const auto lock = co_await win.lock(target);
        buffer back = blank(size);
        co_await lock.put(target, 0, pattern(size, stamp(self_, target, 0)));
        co_await lock.flush();
        co_await lock.get(target, 0, back);
        co_await lock.unlock();
        CHECK(has_pattern(back, stamp(self_, target, 0)));
      }
      const auto all_done = co_await win.fence();
      co_await all_done.close();
    }
    co_await win.close();
  }

  comm world_;
  int self_;
  std::uint64_t round_;
  int doomed_;
  std::vector<int> others_;
};

}  // namespace

task<> mixed_messages(comm world, std::uint64_t round, int doomed) {
  traffic state(std::move(world), round, doomed);
  co_await state.messages();
}

task<> mixed_epochs(comm world, std::uint64_t round, int doomed) {
  traffic state(std::move(world), round, doomed);
  co_await state.epochs();
}

}  // namespace cofab::test
