#include "fabric/environment.hpp"

#include <cofab/rnr.hpp>

#include <algorithm>
#include <array>
#include <limits>

namespace cofab {
namespace {

namespace environment = fabric::environment;
using namespace std::chrono_literals;

constexpr std::array<std::string_view, 3> resend_names{"provider", "cofab", "none"};

constexpr const char* backoff_min_variable = "COFAB_RNR_BACKOFF_MIN";
constexpr const char* backoff_max_variable = "COFAB_RNR_BACKOFF_MAX";
constexpr std::chrono::nanoseconds usual_backoff_min = 100us;
constexpr std::chrono::nanoseconds usual_backoff_max = 10ms;

}  // namespace

std::string_view to_string(rnr_resend who) noexcept {
  const auto index = static_cast<std::size_t>(who);
  return index < resend_names.size() ? resend_names[index] : "unknown";
}

int detail::default_rnr_retry() {
  return environment::integer("COFAB_RNR_RETRY", 0, rnr_options::retry_for_ever).value_or(3);
}

rnr_resend detail::default_rnr_resend() {
  return static_cast<rnr_resend>(environment::choice("COFAB_RNR_RESEND", resend_names).value_or(0));
}

// A bound that is not set makes way for one that is.

std::chrono::nanoseconds detail::default_rnr_backoff_min() {
  if (const auto given = environment::duration(backoff_min_variable)) {
    return *given;
  }
  return std::min(usual_backoff_min,
                  environment::duration(backoff_max_variable).value_or(usual_backoff_max));
}

std::chrono::nanoseconds detail::default_rnr_backoff_max() {
  if (const auto given = environment::duration(backoff_max_variable)) {
    return *given;
  }
  return std::max(usual_backoff_max,
                  environment::duration(backoff_min_variable).value_or(usual_backoff_min));
}

std::optional<std::chrono::nanoseconds> detail::default_rnr_deadline() {
  constexpr const char* name = "COFAB_RNR_DEADLINE";
  return environment::is_set_to(name, "none") ? std::nullopt : environment::duration(name);
}

std::optional<int> detail::default_rnr_seed() {
  constexpr const char* name = "COFAB_RNR_SEED";
  return environment::is_set_to(name, "random")
             ? std::nullopt
             : environment::integer(name, 0, std::numeric_limits<int>::max());
}

}  // namespace cofab
