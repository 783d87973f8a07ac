#pragma once

#include <cofab/detail/comm_state.hpp>

#if __has_include(<sys/single_threaded.h>)
#include <sys/single_threaded.h>
#endif

#include <utility>

namespace cofab::detail {

/// Keeps a communicator's state alive, for a wildcard receive. Copying and dropping a `shared_ptr`
/// would take longer than the receive: libstdc++ reads its two counts as one word, which stalls.
class comm_lease {
 public:
  comm_lease() = default;
  explicit comm_lease(const std::shared_ptr<comm_state>& state);

  // No move, so that a `comm` never loses its lease.
  comm_lease(const comm_lease& other) noexcept : shared_(other.shared_) {
    if (shared_ != nullptr) {
      add_holders(1);
    }
  }

  comm_lease& operator=(comm_lease other) noexcept {
    std::swap(shared_, other.shared_);
    return *this;
  }

  ~comm_lease() {
    if (shared_ != nullptr && add_holders(-1) == 0) [[unlikely]] {
      release(shared_);
    }
  }

  explicit operator bool() const noexcept { return shared_ != nullptr; }
  comm_state& operator*() const noexcept { return *shared_->state; }
  comm_state* operator->() const noexcept { return shared_->state.get(); }

 private:
  struct shared {
    std::shared_ptr<comm_state> state;
    std::ptrdiff_t holders = 1;
  };

  /// Returns how many there are now.
  [[gnu::always_inline]] std::ptrdiff_t add_holders(std::ptrdiff_t change) noexcept {
#if __has_include(<sys/single_threaded.h>)
    if (__libc_single_threaded != 0) [[likely]] {
      return shared_->holders += change;
    }
#endif
    return std::atomic_ref(shared_->holders).fetch_add(change, std::memory_order_acq_rel) + change;
  }

  static void release(shared* last) noexcept;

  shared* shared_ = nullptr;
};

}  // namespace cofab::detail
