// allgather, and the collectives that make communicators with it.

#include "core/collectives/bulk.hpp"
#include "core/engine/engine.hpp"

#include <cofab/comm.hpp>

namespace cofab {
namespace detail {
namespace {

class allgathering {
 public:
  allgathering(collective& call, const input& in, writable_bytes out, const division& out_division)
      : call_(call),
        in_(in.bytes),
        out_(out),
        parts_(out_division.divide(call, "output", out.size())) {
    call.check_size("input", in_.size(), parts_.size(call.rank()));
    if (rides(out.size(), call.size())) {
      known_ = make_scratch(out.size());
      fabric::copy_bytes(parts_.of(known_->payload(), call.rank()).data(), in_);
    }
  }

  [[nodiscard]] bytes load_for(const meeting& step) const noexcept {
    return known_ ? parts_.of(known_->payload(), step.ours) : bytes();
  }

  void absorb(const meeting& step, const stored_message_ptr& heard) {
    if (known_) {
      const writable_bytes theirs = parts_.of(known_->payload(), step.theirs);
      call_.check_load(load_of(*heard).size() == theirs.size());
      fabric::copy_bytes(theirs.data(), load_of(*heard));
      if (step.part == meeting::role::ask) {
        // A guest hears of its own part too, which a faulty host must not change.
        fabric::copy_bytes(parts_.of(theirs, call_.rank()).data(), in_);
      }
    }
  }

  bool finish() noexcept {
    if (known_) {
      fabric::copy_bytes(out_.data(), known_->payload());
    }
    return known_ != nullptr;
  }

  task<> move_bulk() {
    const writable_bytes own_part = parts_.of(out_, call_.rank());
    if (overlap(in_, out_)) {
      move_bytes(own_part, in_);
      in_ = own_part;
    }
    // Another core reads the input several times faster than a copy that this one has just made.
    co_await pass_round_the_ring(call_, in_, out_, parts_);
    move_bytes(own_part, in_);
  }

 private:
  collective& call_;
  bytes in_;
  writable_bytes out_;
  partition parts_;
  /// Only if the parts ride.
  stored_message_ptr known_;
};

/// What each rank tells the others when communicators are made.
struct application {
  std::uint32_t joins;
  int color;
  int key;
  std::uint32_t context;
};

/// Gathers the applications. Ours gets its context here, where a failure reaches the others.
class applying : public allgathering {
 public:
  applying(collective& call, application& ours, std::span<application> all)
      : allgathering(call, with_context(ours), std::as_writable_bytes(all), {{}, sizeof ours}) {}

 private:
  static input with_context(application& ours) {
    ours.context = engine::of(*current_worker()).new_context();
    return input::from(ours);
  }
};

task<comm> make_communicator(comm_ptr parent, collective_kind kind, std::optional<int> color,
                             int key, std::source_location where) {
  const application ours{color ? 1U : 0U, color.value_or(0), key, 0};
  std::vector<application> all(parent->members.size());
  co_await perform<applying>(parent, sign(kind), where, ours, std::span(all));
  if (!color) {
    co_return comm();
  }

  std::vector<std::pair<int, std::size_t>> keys_and_ranks;
  for (std::size_t rank = 0; rank < all.size(); ++rank) {
    if (all[rank].joins != 0 && all[rank].color == *color) {
      keys_and_ranks.emplace_back(all[rank].key, rank);
    }
  }
  std::ranges::sort(keys_and_ranks);
  std::vector<member> members;
  int own_rank = 0;
  for (const auto& [their_key, rank] : keys_and_ranks) {
    if (std::cmp_equal(rank, parent->rank)) {
      own_rank = static_cast<int>(members.size());
    }
    members.push_back({parent->members[rank].peer, all[rank].context});
  }
  co_return comm(parent->derive(own_rank, std::move(members), where));
}

}  // namespace
}  // namespace detail

task<> collectives::allgather_bytes(input in, output out, const any_counts& counts,
                                    element_type type, location where) const {
  detail::division parts(counts, in.bytes.size());
  const auto kind =
      counts ? detail::collective_kind::counted_allgather : detail::collective_kind::allgather;
  const detail::signature ours = sign(kind, parts.digest(), type);
  return detail::perform<detail::allgathering>(state_, ours, where, std::move(in), out,
                                               std::move(parts));
}

task<comm> collectives::dup(location where) const {
  return detail::make_communicator(state_, detail::collective_kind::dup, 0, 0, where).in_order();
}

task<comm> collectives::split(std::optional<int> color, int key, location where) const {
  return detail::make_communicator(state_, detail::collective_kind::split, color, key, where)
      .in_order();
}

}  // namespace cofab
