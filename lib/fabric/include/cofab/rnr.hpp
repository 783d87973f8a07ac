#pragma once

#include <chrono>
#include <optional>
#include <string>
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
std::optional<int> default_rnr_seed();

}  // namespace detail

/// What a sender does when its receiver is not ready (RNR). The defaults lose no message and never
/// give up on a slow peer. A member that is not given comes from the variable named beside it.
struct rnr_options {
  static constexpr int retry_for_ever = 7;

  /// COFAB_RNR_RETRY. How often an EFA NIC retransmits a packet that found no buffer, from 0 to 7.
  int retry = detail::default_rnr_retry();

  /// COFAB_RNR_RESEND. The provider can resend only on the fabric `efa`, and cofab only on
  /// `efa-direct`. Where the one named cannot, the other does.
  rnr_resend resend = detail::default_rnr_resend();

  /// COFAB_RNR_BACKOFF_MIN and COFAB_RNR_BACKOFF_MAX. The wait before a resend starts at the first
  /// and doubles up to the second.
  std::chrono::nanoseconds backoff_min = detail::default_rnr_backoff_min();
  std::chrono::nanoseconds backoff_max = detail::default_rnr_backoff_max();

  /// COFAB_RNR_DEADLINE. How long a send may wait for room at the receiver, on any transport,
  /// before it fails with `receiver_not_ready`. Empty means for ever.
  std::optional<std::chrono::nanoseconds> deadline = detail::default_rnr_deadline();

  /// COFAB_RNR_SEED. Makes the jitter of cofab's back-off repeatable. Empty means random.
  std::optional<int> seed = detail::default_rnr_seed();
};

/// What has become of `rnr_options` on a transport.
struct rnr_policy {
  /// As `comm::transport` names it.
  std::string transport;
  /// As read back from the endpoint. Empty where no NIC retries: on all but EFA.
  std::optional<int> retry{};
  /// Empty where no packet is ever given up: without a NIC's retries, or with endless ones.
  std::optional<rnr_resend> resend{};
  /// The waits of whoever resends, or zero.
  std::chrono::nanoseconds backoff_min{};
  std::chrono::nanoseconds backoff_max{};
  std::optional<std::chrono::nanoseconds> deadline{};
  /// For people: why this differs from what was asked, if it does.
  std::string note{};
};

}  // namespace cofab
