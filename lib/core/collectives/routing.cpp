// gather, scatter and alltoall, in which each part goes from one rank to one other.

#include "core/collectives/bulk.hpp"

#include <cofab/collectives.hpp>

namespace cofab {
namespace detail {
namespace {

/// Precedes a part that rides.
struct label {
  std::uint32_t source;
  std::uint32_t target;
  std::uint32_t size;
};

/// The messages of an opening, whose parts may have further to go.
class heard_messages {
 public:
  heard_messages() = default;
  heard_messages(const heard_messages&) = delete;
  heard_messages& operator=(const heard_messages&) = delete;

  ~heard_messages() {
    while (!messages_.empty()) {
      const stored_message_ptr freed(&messages_.pop_front());
    }
  }

  void add(stored_message_ptr heard) noexcept { messages_.push_back(*heard.release()); }

  /// Calls `visit(label, part)` for those that follow the first `skipped` bytes of each message.
  template <class Visitor>
  void for_each_part(std::size_t skipped, Visitor visit) const {
    for (stored_message& each : messages_) {
      for (bytes rest = load_of(each).subspan(skipped); !rest.empty();) {
        label about;
        std::memcpy(&about, rest.data(), sizeof about);
        visit(about, rest.subspan(sizeof about, about.size));
        rest = rest.subspan(sizeof about + about.size);
      }
    }
  }

 private:
  list<stored_message> messages_;
};

/// Small parts hop to their targets along the opening. Large ones go there directly afterwards.
///
/// With counts, only the two ends know the size of a part. So each rank adds a hash for each part
/// that it sends and subtracts one for each that it expects, and the opening sums these up: all
/// agree if it is 0.
class routing {
 public:
  bytes load_for(const meeting& step) {
    std::size_t size = balance_size_;
    for_each_part_to(step.partner, [&](label, bytes part) { size += sizeof(label) + part.size(); });
    const writable_bytes load = call_.stage(size);
    std::byte* end = load.data();
    const auto append = [&end](bytes more) {
      fabric::copy_bytes(std::exchange(end, end + more.size()), more);
    };
    append(fabric::bytes_of(balance_).first(balance_size_));
    for_each_part_to(step.partner, [&](label about, bytes part) {
      for (const std::uint32_t field : {about.source, about.target, about.size}) {
        append(fabric::bytes_of(field));
      }
      append(part);
    });
    return load;
  }

  void absorb(const meeting& step, stored_message_ptr heard) {
    check_labels(load_of(*heard));
    std::uint64_t theirs = 0;
    fabric::copy_bytes(reinterpret_cast<std::byte*>(&theirs),
                       heard->payload().first(balance_size_));
    balance_ = step.part == meeting::role::ask ? theirs : balance_ + theirs;
    heard_.add(std::move(heard));
  }

  bool finish() {
    if (balance_ != 0) [[unlikely]] {
      call_.refuse("a rank sends another more or less than that one expects");
    }
    const std::size_t self = call_.rank();
    const bytes kept = in_parts_.of(in_, self);
    const writable_bytes kept_at = out_parts_.of(out_, self);
    const bool in_place =
        kept.data() == kept_at.data() && (kept.size() == in_.size() || kept.size() == out_.size());
    if (!in_place && overlap(in_, out_)) {
      input_copy_ = set_aside(in_);
    }
    move_bytes(kept_at, in_parts_.of(in_, self));
    heard_.for_each_part(balance_size_, [&](label about, bytes part) {
      if (about.target == self) {
        call_.check_load(part.size() == out_parts_.size(about.source));
        fabric::copy_bytes(out_parts_.of(out_, about.source).data(), part);
      }
    });
    return largest_part_ <= largest_rider_;
  }

  task<> move_bulk() {
    return deliver_directly(call_, in_, in_parts_, out_, out_parts_, largest_rider_);
  }

 protected:
  routing(collective& call, bool counted, bytes in, partition in_parts, writable_bytes out,
          partition out_parts)
      : call_(call),
        plan_(call.rank(), call.size()),
        in_(in_parts.of(in, {0, call.size()})),
        in_parts_(in_parts),
        out_(out_parts.of(out, {0, call.size()})),
        out_parts_(out_parts),
        largest_rider_(std::max<std::size_t>(256, one_frame >> std::bit_width(call.size() - 1))),
        balance_size_(counted ? sizeof balance_ : 0) {
    const std::size_t self = call.rank();
    call.check_size("own part", in_parts.size(self), out_parts.size(self));
    for (std::size_t other = 0; other < call.size(); ++other) {
      if (counted) {
        balance_ += mix(self << 32 | other, in_parts.size(other)) -
                    mix(other << 32 | self, out_parts.size(other));
      }
      largest_part_ = std::max({largest_part_, in_parts.size(other), out_parts.size(other)});
    }
  }

 private:
  void check_labels(bytes rest) {
    call_.check_load(rest.size() >= balance_size_);
    for (rest = rest.subspan(balance_size_); !rest.empty();) {
      label about;
      call_.check_load(rest.size() >= sizeof about);
      std::memcpy(&about, rest.data(), sizeof about);
      call_.check_load(about.source < call_.size() && about.target < call_.size() &&
                       about.size <= rest.size() - sizeof about);
      rest = rest.subspan(sizeof about + about.size);
    }
  }

  template <class Visitor>
  void for_each_part_to(std::size_t partner, Visitor visit) const {
    for (std::size_t target = 0; target < call_.size(); ++target) {
      const bytes part = in_parts_.of(in_, target);
      if (!part.empty() && part.size() <= largest_rider_ && plan_.towards(target) == partner) {
        visit(label{static_cast<std::uint32_t>(call_.rank()), static_cast<std::uint32_t>(target),
                    static_cast<std::uint32_t>(part.size())},
              part);
      }
    }
    heard_.for_each_part(balance_size_, [&](label about, bytes part) {
      if (plan_.towards(about.target) == partner) {
        visit(about, part);
      }
    });
  }

  collective& call_;
  opening plan_;
  bytes in_;
  partition in_parts_;
  writable_bytes out_;
  partition out_parts_;
  std::size_t largest_rider_;
  std::size_t balance_size_;
  std::size_t largest_part_ = 0;
  std::uint64_t balance_ = 0;
  heard_messages heard_;
  stored_message_ptr input_copy_;
};

/// The parts of a buffer that only the root uses.
partition at_root(collective& call, int root, const division& parts, const char* buffer,
                  std::size_t size) {
  return call.checked_root(root) == call.rank() ? parts.divide(call, buffer, size) : partition();
}

struct gathering : routing {
  gathering(collective& call, int root, const input& in, writable_bytes out, const division& parts)
      : routing(call, parts.counted(), in.bytes,
                partition::whole(call.checked_root(root), in.bytes.size()), out,
                at_root(call, root, parts, "output", out.size())) {}
};

struct scattering : routing {
  scattering(collective& call, int root, const input& in, const division& parts, writable_bytes out)
      : routing(call, parts.counted(), in.bytes,
                at_root(call, root, parts, "input", in.bytes.size()), out,
                partition::whole(call.checked_root(root), out.size())) {}
};

struct transposing : routing {
  transposing(collective& call, const input& in, const division& in_parts, writable_bytes out,
              const division& out_parts)
      : transposing(call, in.bytes, in_parts.divide(call, "input", in.bytes.size()), out,
                    out_parts) {}

 private:
  // A step of its own, so that a bad input is reported ahead of the output that follows from it.
  transposing(collective& call, bytes in, partition in_parts, writable_bytes out,
              const division& out_parts)
      : routing(call, out_parts.counted(), in, in_parts, out,
                out_parts.divide(call, "output", out.size())) {}
};

}  // namespace
}  // namespace detail

using detail::collective_kind;
using detail::division;

task<> collectives::gather_bytes(int root, input in, output out, const any_counts& counts,
                                 element_type type, location where) const {
  const std::size_t part = in.bytes.size();
  return detail::perform<detail::gathering>(
      state_,
      counts ? sign(collective_kind::counted_gather, 0, type, root)
             : sign(collective_kind::gather, part, type, root),
      where, root, std::move(in), out, division(counts, part));
}

task<> collectives::scatter_bytes(int root, input in, const any_counts& counts, output out,
                                  element_type type, location where) const {
  return detail::perform<detail::scattering>(
      state_,
      counts ? sign(collective_kind::counted_scatter, 0, type, root)
             : sign(collective_kind::scatter, out.size(), type, root),
      where, root, std::move(in), division(counts, out.size()), out);
}

task<> collectives::alltoall_bytes(input in, const any_counts& in_counts, output out,
                                   const any_counts& out_counts, element_type type,
                                   location where) const {
  // Rounded up to whole elements, so that an input which does not divide evenly is refused.
  const std::size_t total = in.bytes.size();
  const std::size_t row = static_cast<std::size_t>(std::max(size(), 1)) * type.size;
  const std::size_t part = (total + row - 1) / row * type.size;
  return detail::perform<detail::transposing>(
      state_,
      in_counts ? sign(collective_kind::counted_alltoall, 0, type)
                : sign(collective_kind::alltoall, total, type),
      where, std::move(in), division(in_counts, part), out, division(out_counts, part));
}

}  // namespace cofab
