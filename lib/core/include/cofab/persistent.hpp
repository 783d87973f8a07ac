#pragma once

#include <cofab/operations.hpp>
#include <cofab/when_all.hpp>

#include <atomic>

namespace cofab {

/// Whether a persistent send acts as `send`, `ssend` or `bsend`.
enum class send_mode : unsigned char { standard, synchronous, buffered };

namespace detail {

/// What every transfer of a persistent handle has in common.
struct transfer_plan {
  /// Throws `invalid_argument` for a bad rank.
  static std::shared_ptr<transfer_plan> make(message_op::kind action,
                                             std::shared_ptr<comm_state> comm, source_filter other,
                                             tag_filter label, input buffer,
                                             std::source_location where);
  static message_op::kind kind_for(send_mode mode);

  message_op::kind action;
  std::shared_ptr<comm_state> comm;
  source_filter other;
  tag_filter label;
  input buffer;
  std::source_location where;
  std::atomic<bool> in_flight = false;
};

/// One use of a persistent handle. Each await has its own, so one that is refused disturbs nothing.
template <class Op>
class [[nodiscard("a transfer does nothing until it is awaited")]] transfer_op : public Op {
 public:
  explicit transfer_op(const std::shared_ptr<transfer_plan>& plan) noexcept
      : Op(operation_for(*plan)), plan_(plan) {}
  transfer_op(transfer_op&&) noexcept = default;

  bool start(waiter& notified, worker& here) noexcept {
    if (this->start_as != message_op::readiness::ready) [[unlikely]] {
      return Op::start(notified, here);
    }
    if (plan_->in_flight.exchange(true, std::memory_order_acquire)) [[unlikely]] {
      this->refuse("this persistent handle is in flight already");
      return true;
    }
    landing_ = {{&land, notified.batching}, plan_.get(), &notified};
    if (!Op::start(landing_, here)) {
      return false;
    }
    plan_->in_flight.store(false, std::memory_order_release);
    return true;
  }

 private:
  static Op operation_for(const transfer_plan& plan) noexcept {
    const std::span<const std::byte> held = plan.buffer.bytes;
    if constexpr (std::same_as<Op, send_op>) {
      return {plan.action, *plan.comm,      plan.other, tag{plan.label.value},
              0,           {held, nullptr}, plan.where};
    } else {
      const std::span buffer(const_cast<std::byte*>(held.data()), held.size());
      return {plan.action, plan.comm, plan.other, plan.label, 0, buffer, plan.where};
    }
  }

  struct landing : waiter {
    transfer_plan* plan;
    waiter* awaiter;
  };

  static void land(waiter& base, worker& here, const operation_base* failure) noexcept {
    const auto& self = static_cast<landing&>(base);
    self.plan->in_flight.store(false, std::memory_order_release);
    self.awaiter->notify(here, failure);
  }

  std::shared_ptr<transfer_plan> plan_;
  landing landing_{};
};

}  // namespace detail

/// A send or receive that can be awaited again and again. Each await does one transfer, at the
/// address first given, and behaves as the plain operation does. Copies refer to the same handle.
///
/// It is in flight from the start of an await until its transfer has ended. Awaiting it
/// meanwhile gives `invalid_argument`, and the transfer under way goes on.
template <class Op>
class [[nodiscard]] persistent {
 public:
  explicit persistent(std::shared_ptr<detail::transfer_plan> plan) noexcept
      : plan_(std::move(plan)) {}

  // No move, so that no handle is ever null.
  persistent(const persistent&) = default;
  persistent& operator=(const persistent&) = default;

  [[nodiscard]] bool in_flight() const noexcept {
    return plan_->in_flight.load(std::memory_order_acquire);
  }

  detail::transfer_op<Op> operator co_await() const noexcept {
    return detail::transfer_op<Op>(plan_);
  }

 private:
  std::shared_ptr<detail::transfer_plan> plan_;
};

using persistent_send_handle = persistent<send_op>;
using persistent_recv_handle = persistent<recv_op>;

namespace detail {

template <class T>
concept persistent_handle = std::same_as<std::remove_cvref_t<T>, persistent_send_handle> ||
                            std::same_as<std::remove_cvref_t<T>, persistent_recv_handle>;

template <persistent_handle Handle>
using transfer_of = decltype(std::declval<Handle>().operator co_await());

/// Tasks and combinators wrap in this what is no operation itself.
template <persistent_handle Handle>
class foreign_op<Handle> : public transfer_of<Handle> {
 public:
  explicit foreign_op(const std::remove_cvref_t<Handle>& handle) noexcept
      : transfer_of<Handle>(handle.operator co_await()) {}
};

template <class T>
struct block_allocator {
  using value_type = T;

  block_allocator() = default;
  template <class Other>
  explicit block_allocator(const block_allocator<Other>&) noexcept {}

  T* allocate(std::size_t count) { return static_cast<T*>(allocate_block(count * sizeof(T))); }
  void deallocate(T* block, std::size_t count) noexcept { free_block(block, count * sizeof(T)); }
  bool operator==(const block_allocator&) const = default;
};

}  // namespace detail

/// One transfer for each of a range of persistent handles, started in order. The range is kept.
template <std::ranges::sized_range Range>
  requires detail::persistent_handle<std::ranges::range_value_t<Range>>
auto when_all(Range&& handles) {
  using transfer = detail::transfer_of<std::ranges::range_value_t<Range>>;
  std::vector<transfer, detail::block_allocator<transfer>> transfers;
  transfers.reserve(std::ranges::size(handles));
  for (const auto& handle : handles) {
    transfers.push_back(handle.operator co_await());
  }
  return when_all(std::move(transfers));
}

}  // namespace cofab
