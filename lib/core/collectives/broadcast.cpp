// barrier and broadcast.

#include "core/collectives/bulk.hpp"

#include <cofab/collectives.hpp>

namespace cofab {
namespace detail {
namespace {

class broadcasting {
 public:
  broadcasting(collective& call, int root, writable_bytes data)
      : call_(call),
        root_(call.checked_root(root)),
        data_(data),
        riding_(rides(data.size(), call.size())) {}

  [[nodiscard]] bytes load_for(const meeting& step) const noexcept {
    const bool needed = step.part == meeting::role::ask || !step.theirs.contains(root_);
    if (!riding_ || !needed || !step.ours.contains(root_)) {
      return {};
    }
    return copy_ ? load_of(*copy_) : data_;
  }

  void absorb(const meeting&, stored_message_ptr heard) {
    if (!load_of(*heard).empty()) {
      call_.check_load(load_of(*heard).size() == data_.size());
      copy_ = std::move(heard);
    }
  }

  bool finish() noexcept {
    if (copy_) {
      fabric::copy_bytes(data_.data(), load_of(*copy_));
    }
    return riding_;
  }

  /// A chain from the root, in which each rank passes one piece on while it receives the next.
  task<> move_bulk() {
    const std::size_t piece =
        call_.size() <= 2 ? data_.size() : piece_size(data_.size(), call_.size());
    const bool first = call_.rank() == root_;
    const bool last = call_.after(1) == root_;
    writable_bytes arrived;
    for (writable_bytes rest = data_; !rest.empty() || !arrived.empty();) {
      const writable_bytes next = rest.first(std::min(piece, rest.size()));
      co_await call_.exchange(only_if(!last && !arrived.empty(), call_.after(1)), arrived,
                              only_if(!first && !next.empty(), call_.before(1)), next);
      arrived = next;
      rest = rest.subspan(next.size());
    }
  }

 private:
  collective& call_;
  std::size_t root_;
  writable_bytes data_;
  bool riding_;
  stored_message_ptr copy_;
};

}  // namespace
}  // namespace detail

task<> collectives::barrier(location where) const {
  return detail::perform<detail::meeting_only>(state_, sign(detail::collective_kind::barrier),
                                               where);
}

task<> collectives::broadcast_bytes(int root, output data, element_type type,
                                    location where) const {
  return detail::perform<detail::broadcasting>(
      state_, sign(detail::collective_kind::broadcast, data.size(), type, root), where, root, data);
}

}  // namespace cofab
