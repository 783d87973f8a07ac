#pragma once

#include <cofab/options.hpp>

#include <concepts>
#include <optional>
#include <utility>

namespace cofab::detail {

struct not_given_t {};
inline constexpr not_given_t not_given;

/// A member of `options`, which calls `Default` only in `get`.
template <auto Default>
class given_or {
 public:
  using type = decltype(Default());

  given_or(not_given_t) noexcept {}
  given_or() : value_(std::in_place) {}

  template <std::convertible_to<type> Value>
    requires requires { type{std::declval<Value>()}; }  // It does not narrow.
  given_or(Value value) : value_(std::in_place, std::move(value)) {}

  [[nodiscard]] type get() const { return value_ ? *value_ : Default(); }

 private:
  std::optional<type> value_;
};

/// What the braces in `run(app, {...})` make. Real `options` would read the environment before
/// `run` is entered, where it cannot catch the error. Braces that do not fit this make `options`.
struct given_options {
  struct given_rnr {
    given_or<default_rnr_retry> retry = not_given;
    given_or<default_rnr_resend> resend = not_given;
    given_or<default_rnr_backoff_min> backoff_min = not_given;
    given_or<default_rnr_backoff_max> backoff_max = not_given;
    given_or<default_rnr_deadline> deadline = not_given;
    given_or<default_rnr_seed> seed = not_given;
  };

  /// Reads the environment for the members that were not given.
  [[nodiscard]] options complete() const;

  given_or<default_workers> workers = not_given;
  given_or<default_provider> provider = not_given;
  given_or<default_interface> interface = not_given;
  given_or<default_shared_memory> shared_memory = not_given;
  given_or<default_peer_timeout> peer_timeout = not_given;
  given_rnr rnr{};
  given_or<default_inspect> inspect = not_given;
  given_or<default_hang_timeout> hang_timeout = not_given;
  given_or<default_trace> trace = not_given;
  given_or<default_trace_limit> trace_limit = not_given;
  given_or<default_standalone> standalone = not_given;
};

}  // namespace cofab::detail
