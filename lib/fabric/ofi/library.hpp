#pragma once

#include <rdma/fabric.h>

#include <array>
#include <csignal>
#include <memory>
#include <string>
#include <string_view>

namespace cofab::fabric::ofi {

/// The oldest libfabric that we support, and the interface that we ask of any newer one.
inline constexpr std::uint32_t api_version = FI_VERSION(1, 17);

/// The few libfabric calls that are not inline. The library is loaded on first need, since merely
/// linking some builds of it slows start-up by 200 ms.
struct library {
  decltype(&fi_getinfo) getinfo;
  decltype(&fi_freeinfo) freeinfo;
  decltype(&fi_dupinfo) dupinfo;
  decltype(&fi_fabric) fabric;
  decltype(&fi_strerror) strerror;
  decltype(&fi_version) version;

  /// Throws `unsupported` if libfabric is missing or too old.
  static const library& get();
};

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

/// "1.17"
std::string library_version();

std::string describe_status(long status);

/// Throws `unsupported`, naming `call`, if `status` is an error.
void check(long status, std::string_view call);

struct info_deleter {
  void operator()(fi_info* info) const noexcept { library::get().freeinfo(info); }
};
using info_ptr = std::unique_ptr<fi_info, info_deleter>;

struct closer {
  template <class Object>
  void operator()(Object* object) const noexcept {
    fi_close(&object->fid);
  }
};

template <class Object>
using handle = std::unique_ptr<Object, closer>;

}  // namespace cofab::fabric::ofi
