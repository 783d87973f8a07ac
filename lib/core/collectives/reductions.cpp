// reduce, allreduce and the scans. How elements are grouped depends only on the size of the data
// and the number of ranks, and the left operand always stands for lower ranks.

#include "core/collectives/bulk.hpp"

#include <cofab/collectives.hpp>

namespace cofab {
namespace detail {
namespace {

/// What the algorithms below share.
class combining {
 protected:
  combining(collective& call, const input& in, writable_bytes out, const combiner& op) noexcept
      : call_(call), op_(op), in_(in.bytes), out_(out), riding_(rides(in_.size(), call.size())) {}

  void combine(bytes left, bytes right, writable_bytes result) const {
    call_.combine(op_, left, right, result);
  }

  /// Combines our and the partner's, in rank order.
  void join_runs(std::size_t partner, bytes ours, bytes theirs, writable_bytes result) const {
    const bool we_lead = call_.rank() < partner;
    combine(we_lead ? ours : theirs, we_lead ? theirs : ours, result);
  }

  /// Going piece by piece, the output may be the input, but must not be shifted against it.
  stored_message_ptr separate_buffers() {
    return in_.data() != out_.data() && overlap(in_, out_) ? set_aside(in_) : nullptr;
  }

  [[nodiscard]] std::size_t piece() const noexcept {
    return piece_size(in_.size(), call_.size(), op_.element_size);
  }

  collective& call_;
  const combiner& op_;
  bytes in_;
  writable_bytes out_;
  bool riding_;
};

class reducing : combining {
 public:
  /// Without a root, every rank gets the result.
  reducing(collective& call, const input& in, writable_bytes out, const combiner& op)
      : combining(call, in, out, op) {
    call.check_size("output", out.size(), in_.size());
  }

  reducing(collective& call, const input& in, writable_bytes out, const combiner& op, int root)
      : combining(call, in, out, op), root_(call.checked_root(root)) {
    if (root_ == call.rank()) {
      call.check_size("output", out.size(), in_.size());
    } else {
      out_ = {};
    }
  }

  [[nodiscard]] bytes load_for(const meeting&) const noexcept {
    return riding_ ? so_far() : bytes();
  }

  void absorb(const meeting& step, stored_message_ptr heard) {
    call_.check_load(!riding_ || load_of(*heard).size() == in_.size());
    if (riding_ && step.part != meeting::role::ask) {
      join_runs(step.partner, so_far(), load_of(*heard), load_of(*heard));
    }
    total_ = std::move(heard);
  }

  bool finish() noexcept {
    if (riding_ && !out_.empty()) {
      move_bytes(out_, so_far());
    }
    return riding_;
  }

  task<> move_bulk() { return call_.size() == 2 ? reduce_as_pair() : reduce_in_shares(); }

 private:
  [[nodiscard]] bytes so_far() const noexcept { return total_ ? load_of(*total_) : in_; }

  /// Two ranks move no more by swapping all they have than by sharing the work, in half the steps.
  task<> reduce_as_pair() {
    const stored_message_ptr input_copy = separate_buffers();
    const std::size_t other = call_.after(1);
    const std::size_t most = std::min(4 * piece(), in_.size());
    const stored_message_ptr scratch = make_scratch(overlap(in_, out_) ? most : 0);
    const partition pieces = partition::even(most, in_.size());
    for (std::size_t index = 0; pieces.size(index) != 0; ++index) {
      const bytes in = pieces.of(in_, index);
      const writable_bytes out = out_.empty() ? out_ : pieces.of(out_, index);
      const writable_bytes inbox = scratch->size != 0 ? scratch->payload().first(in.size()) : out;
      co_await call_.exchange(only_if(root_ != call_.rank(), other), in,
                              only_if(root_ != other, other), inbox);
      join_runs(other, in, inbox, out);
    }
  }

  /// For each stretch of the data, every rank reduces one share, and then passes that on.
  task<> reduce_in_shares() {
    const stored_message_ptr input_copy = separate_buffers();
    const std::size_t most = piece();
    const stored_message_ptr scratch = make_scratch(3 * most);
    for (std::size_t done = 0; done < in_.size(); done += most * call_.size()) {
      const bytes in = in_.subspan(done, std::min(most * call_.size(), in_.size() - done));
      const writable_bytes out = out_.empty() ? out_ : out_.subspan(done, in.size());
      const partition shares = partition::even(most, in.size());
      const auto room = [&](std::size_t index) {
        return scratch->payload().subspan(index * most, shares.size(call_.rank()));
      };
      const writable_bytes share = out.empty() ? room(2) : shares.of(out, call_.rank());
      co_await reduce_share(in, shares, share, room(0), room(1));
      if (!root_) {
        co_await pass_round_the_ring(call_, share, out, shares);
      } else {
        co_await deliver_directly(call_, share, partition::whole(*root_, share.size()), out,
                                  out.empty() ? partition() : shares);
      }
    }
  }

  /// Shares arrive from the ranks below ours downwards, and then from the highest downwards. Each
  /// of the two runs grows at its left end, and at last they are joined.
  task<> reduce_share(bytes in, partition shares, writable_bytes result, writable_bytes higher,
                      writable_bytes inbox) {
    const std::size_t self = call_.rank();
    const std::size_t highest = call_.size() - 1;
    bytes lower = shares.of(in, self);
    for (std::size_t distance = 1; distance <= highest; ++distance) {
      const std::size_t to = call_.after(distance);
      const std::size_t from = call_.before(distance);
      const writable_bytes arrival = from == highest ? higher : inbox;
      co_await call_.exchange(to, shares.of(in, to), from, arrival);
      if (from < self) {
        combine(inbox, lower, result);
        lower = result;
      } else if (from != highest) {
        combine(inbox, higher, higher);
      }
    }
    if (self != highest) {
      combine(lower, higher, result);
    } else {
      move_bytes(result, lower);
    }
  }

  std::optional<std::size_t> root_;
  stored_message_ptr total_;
};

class scanning : combining {
 public:
  scanning(collective& call, const input& in, writable_bytes out, const combiner& op,
           bool inclusive)
      : combining(call, in, out, op), inclusive_(inclusive) {
    call.check_size("output", out.size(), in_.size());
    if (riding_) {
      bytes copied = in_;
      total_ = set_aside(copied);
    }
  }

  bytes load_for(const meeting& step) {
    if (!riding_) {
      return {};
    }
    return step.part == meeting::role::answer ? including_ours() : total_->payload();
  }

  void absorb(const meeting& step, stored_message_ptr heard) {
    if (!riding_) {
      return;
    }
    call_.check_load(load_of(*heard).size() == in_.size());
    if (step.part != meeting::role::ask) {
      join_runs(step.partner, total_->payload(), load_of(*heard), total_->payload());
    }
    if (step.partner < call_.rank()) {
      if (before_us_) {
        combine(load_of(*heard), load_of(*before_us_), load_of(*heard));
      }
      before_us_ = std::move(heard);
    }
  }

  bool finish() {
    if (riding_ && inclusive_) {
      move_bytes(out_, including_ours());
    } else if (before_us_) {
      move_bytes(out_, load_of(*before_us_));
    }
    return riding_;
  }

  /// A chain, in which each rank passes one piece on while it receives the next.
  task<> move_bulk() {
    const stored_message_ptr input_copy = separate_buffers();
    const std::size_t most = piece();
    const stored_message_ptr scratch = make_scratch(2 * most);
    const partition pieces = partition::even(most, in_.size());
    const bool first = call_.rank() == 0;
    const bool last = call_.after(1) == 0;
    bytes passed;
    for (std::size_t index = 0; pieces.size(index) != 0 || !passed.empty(); ++index) {
      const bytes in = pieces.of(in_, index);
      const writable_bytes out = pieces.of(out_, index);
      const writable_bytes before = scratch->payload().first(in.size());
      co_await call_.exchange(only_if(!last && !passed.empty(), call_.after(1)), passed,
                              only_if(!first && !in.empty(), call_.before(1)), before);
      passed = in;
      if (!first) {
        const writable_bytes sum = inclusive_ ? out : scratch->payload().subspan(most, in.size());
        combine(before, in, sum);
        passed = sum;
      }
      if (inclusive_ || !first) {
        move_bytes(out, inclusive_ ? passed : before);
      }
    }
  }

 private:
  /// For when the total is no longer needed.
  bytes including_ours() {
    if (!before_us_) {
      return in_;
    }
    combine(load_of(*before_us_), in_, total_->payload());
    return total_->payload();
  }

  bool inclusive_;
  /// Of the ranks that we speak for, and of those among them that are below ours.
  stored_message_ptr total_;
  stored_message_ptr before_us_;
};

}  // namespace
}  // namespace detail

using detail::collective_kind;

task<> collectives::reduce_bytes(int root, input in, output out, combiner op,
                                 location where) const {
  const detail::signature ours = sign(collective_kind::reduce, in.bytes.size(), op, root);
  return detail::perform<detail::reducing>(state_, ours, where, std::move(in), out, std::move(op),
                                           root);
}

task<> collectives::allreduce_bytes(input in, output out, combiner op, location where) const {
  const detail::signature ours = sign(collective_kind::allreduce, in.bytes.size(), op);
  return detail::perform<detail::reducing>(state_, ours, where, std::move(in), out, std::move(op));
}

task<> collectives::scan_bytes(bool inclusive, input in, output out, combiner op,
                               location where) const {
  const detail::signature ours = sign(
      inclusive ? collective_kind::scan : collective_kind::exclusive_scan, in.bytes.size(), op);
  return detail::perform<detail::scanning>(state_, ours, where, std::move(in), out, std::move(op),
                                           inclusive);
}

}  // namespace cofab
