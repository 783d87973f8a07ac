#pragma once

#include <cofab/detail/comm_state.hpp>

#include <source_location>

namespace cofab::detail {

/// The part of `comm` that its messages and its collectives share.
class comm_handle {
 public:
  /// An empty handle. Its size is 0, so every rank is out of range.
  comm_handle() noexcept;
  explicit comm_handle(std::shared_ptr<comm_state> state) noexcept : state_(std::move(state)) {}

  // No move, so that no handle is ever null.
  comm_handle(const comm_handle&) = default;
  comm_handle& operator=(const comm_handle&) = default;

  [[nodiscard]] int rank() const noexcept { return state_->rank; }
  [[nodiscard]] int size() const noexcept { return state_->size; }

  /// False for an empty handle.
  explicit operator bool() const noexcept { return size() != 0; }

  bool operator==(const comm_handle&) const = default;

  /// For the library's use.
  [[nodiscard]] const std::shared_ptr<comm_state>& state() const noexcept { return state_; }

 protected:
  using location = std::source_location;

  std::shared_ptr<comm_state> state_;
};

}  // namespace cofab::detail
