#pragma once

#include <chrono>
#include <optional>
#include <string_view>

namespace cofab {

/// Who sends a packet again once the NIC has used up its retries.
enum class rnr_resend : unsigned char {
  provider,
  cofab,
  /// Nobody: the peer is lost, with `receiver_not_ready`.
  none,
};

/// "provider", "cofab" or "none".
std::string_view to_string(rnr_resend who) noexcept;

namespace detail {

int default_rnr_retry();
rnr_resend default_rnr_resend();
std::chrono::nanoseconds default_rnr_backoff_min();
std::chrono::nanoseconds default_rnr_backoff_max();
std::optional<std::chrono::nanoseconds> default_rnr_deadline();

}  // namespace detail

/// What a sender does when its receiver is not ready (RNR). The defaults lose no message and never
/// give up on a slow peer. A member that is not given comes from the variable named beside it.
struct rnr_options {
  static constexpr int retry_for_ever = 7;

  /// COFAB_RNR_RETRY. How often an EFA NIC retransmits a packet that found no buffer, from 0 to 7.
  int retry = detail::default_rnr_retry();

  /// COFAB_RNR_RESEND. The provider can resend only on the fabric `efa`, and cofab only on
  /// `efa-direct`.
  rnr_resend resend = detail::default_rnr_resend();

  /// COFAB_RNR_BACKOFF_MIN and COFAB_RNR_BACKOFF_MAX. The wait before a resend starts at the first
  /// and doubles up to the second.
  std::chrono::nanoseconds backoff_min = detail::default_rnr_backoff_min();
  std::chrono::nanoseconds backoff_max = detail::default_rnr_backoff_max();

  /// COFAB_RNR_DEADLINE. How long a send may wait for room at the receiver, on any transport,
  /// before it fails with `receiver_not_ready`. Empty means for ever.
  std::optional<std::chrono::nanoseconds> deadline = detail::default_rnr_deadline();
};

}  // namespace cofab
