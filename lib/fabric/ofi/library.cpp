#include "fabric/ofi/library.hpp"

#include "fabric/signal_handler_guard.hpp"

#include <cofab/error.hpp>

#include <dlfcn.h>
#include <fmt/core.h>
#include <rdma/fi_errno.h>

#include <cstdlib>

namespace cofab::fabric::ofi {
namespace {

template <class Function>
void bind_symbol(Function& function, void* loaded, const char* name, const char* abi) {
  function = reinterpret_cast<Function>(dlvsym(loaded, name, abi));
  if (function == nullptr) {
    throw error(errc::unsupported, fmt::format("loading libfabric: it lacks {}@{}", name, abi));
  }
}

library load() {
  // Debian's build pulls in libinfinipath, which takes over the fatal signals as it loads.
  const signal_handler_guard guard;
  void* loaded = dlopen("libfabric.so.1", RTLD_LAZY | RTLD_GLOBAL);
  if (loaded == nullptr) {
    throw error(errc::unsupported, fmt::format("loading libfabric: {}", dlerror()));
  }
  // The ABI of 1.17. Later headers only add fields, which we do not touch.
  library calls{};
  bind_symbol(calls.getinfo, loaded, "fi_getinfo", "FABRIC_1.3");
  bind_symbol(calls.freeinfo, loaded, "fi_freeinfo", "FABRIC_1.3");
  bind_symbol(calls.dupinfo, loaded, "fi_dupinfo", "FABRIC_1.3");
  bind_symbol(calls.fabric, loaded, "fi_fabric", "FABRIC_1.1");
  bind_symbol(calls.strerror, loaded, "fi_strerror", "FABRIC_1.0");
  bind_symbol(calls.version, loaded, "fi_version", "FABRIC_1.0");
  if (calls.version() < api_version) {
    throw error(errc::unsupported, "loading libfabric: version 1.17 or later is needed");
  }
  return calls;
}

}  // namespace

const library& library::get() {
  static const library loaded = load();
  return loaded;
}

std::string library_version() {
  const std::uint32_t version = library::get().version();
  return fmt::format("{}.{}", FI_MAJOR(version), FI_MINOR(version));
}

std::string describe_status(long status) {
  return library::get().strerror(static_cast<int>(std::abs(status)));
}

void check(long status, std::string_view call) {
  if (status < 0) {
    const bool exhausted = status == -FI_EMFILE || status == -FI_ENOMEM;
    throw error(exhausted ? errc::limit_exceeded : errc::unsupported,
                fmt::format("libfabric: {}: {}", call, describe_status(status)));
  }
}

}  // namespace cofab::fabric::ofi
