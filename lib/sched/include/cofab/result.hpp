#pragma once

#include <cofab/detail/operation.hpp>
#include <cofab/error.hpp>

#include <exception>
#include <optional>
#include <utility>

namespace cofab {
namespace detail {

/// The part of a `result` that does not depend on its type.
class outcome {
 public:
  outcome() = default;
  explicit outcome(std::exception_ptr failure);

  explicit operator bool() const noexcept { return !exception_; }

  /// Empty on success.
  [[nodiscard]] std::error_code error() const noexcept { return code_; }

  /// The rank that the failure concerns, or -1.
  [[nodiscard]] int peer() const noexcept { return peer_; }

  /// The failure's full text; empty on success.
  [[nodiscard]] std::string message() const;

  /// What a plain `co_await` would have thrown; null on success.
  [[nodiscard]] const std::exception_ptr& exception() const noexcept { return exception_; }

 protected:
  void throw_if_failed() const {
    if (exception_) {
      std::rethrow_exception(exception_);
    }
  }

 private:
  std::exception_ptr exception_;
  std::error_code code_;
  int peer_ = -1;
};

}  // namespace detail

/// A value, or the failure that took its place. Asking a failure for its value throws the failure.
template <class T = void>
class [[nodiscard]] result : public detail::outcome {
 public:
  result()
    requires std::is_default_constructible_v<T>
      : value_(std::in_place) {}
  result(std::in_place_t, T value) : value_(std::move(value)) {}
  explicit result(std::exception_ptr failure) : outcome(std::move(failure)) {}

  T& value() & { return throw_if_failed(), *value_; }
  const T& value() const& { return throw_if_failed(), *value_; }
  T value() && { return std::move(value()); }

  T& operator*() & { return value(); }
  const T& operator*() const& { return value(); }
  T operator*() && { return std::move(value()); }
  T* operator->() { return &value(); }
  const T* operator->() const { return &value(); }

 private:
  std::optional<T> value_;
};

template <>
class [[nodiscard]] result<void> : public detail::outcome {
 public:
  using outcome::outcome;

  void value() const { throw_if_failed(); }
  void operator*() const { value(); }
};

namespace detail {

/// Takes the result of a finished operation without throwing.
template <operation Op>
result<result_of<Op>> take_result(Op& op) {
  try {
    if constexpr (std::is_void_v<result_of<Op>>) {
      op.take();
      return {};
    } else {
      return {std::in_place, op.take()};
    }
  } catch (...) {
    return result<result_of<Op>>(std::current_exception());
  }
}

}  // namespace detail
}  // namespace cofab
