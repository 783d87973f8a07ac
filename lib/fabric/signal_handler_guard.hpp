#pragma once

#include <array>
#include <csignal>
#include <cstddef>

namespace cofab::fabric {

/// Restores the program's handlers of the fatal signals.
class signal_handler_guard {
 public:
  signal_handler_guard() noexcept {
    for (std::size_t i = 0; i < signals.size(); ++i) {
      sigaction(signals[i], nullptr, &saved_[i]);
    }
  }

  ~signal_handler_guard() {
    for (std::size_t i = 0; i < signals.size(); ++i) {
      sigaction(signals[i], &saved_[i], nullptr);
    }
  }

  signal_handler_guard(const signal_handler_guard&) = delete;
  signal_handler_guard& operator=(const signal_handler_guard&) = delete;

 private:
  static constexpr std::array signals{SIGINT, SIGTERM, SIGSEGV, SIGBUS, SIGILL, SIGABRT, SIGFPE};
  std::array<struct sigaction, signals.size()> saved_{};
};

}  // namespace cofab::fabric
