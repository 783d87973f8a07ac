#pragma once

#include <string>
#include <system_error>
#include <type_traits>

namespace cofab {

/// Why an operation failed. A `std::error_code` compares equal to these.
enum class errc : unsigned char {
  cancelled = 1,
  timed_out,
  truncated,
  peer_failed,
  peer_closed,
  receiver_not_ready,
  handshake_refused,
  bad_epoch,
  epoch_aborted,
  out_of_range,
  invalid_argument,
  unsupported,
  limit_exceeded,
  /// Something was thrown that has no error code: by the task, in a `result`, or by another rank's
  /// operator, in a reduction.
  exception,
};

const std::error_category& error_category() noexcept;

inline std::error_code make_error_code(errc code) noexcept {
  return {static_cast<int>(code), error_category()};
}

/// What every failing operation throws. Its text names the operation, the peer and the tag.
class error : public std::system_error {
 public:
  error(errc code, const std::string& context, int peer = -1)
      : std::system_error(make_error_code(code), context), peer_(peer) {}

  /// The rank that the failure concerns, or -1.
  [[nodiscard]] int peer() const noexcept { return peer_; }

 private:
  int peer_;
};

namespace detail {

/// Out of line, so that the callers' hot paths stay small.
[[noreturn]] void throw_error(errc code, const char* context);

inline errc errc_of(const error& cause) noexcept { return static_cast<errc>(cause.code().value()); }

/// The text of `cause` without the name of its code, for use inside the text of another error.
std::string context_of(const std::exception& cause);

}  // namespace detail
}  // namespace cofab

template <>
struct std::is_error_code_enum<cofab::errc> : std::true_type {};
