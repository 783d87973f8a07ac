#pragma once

#include "efa/provider/statistics.hpp"
#include "support/checks.hpp"
#include "support/variable.hpp"

#include <dlfcn.h>

namespace cofab::test {

inline bool on_direct() { return expected_transport() == "libfabric efa-direct"; }

/// Valid once libfabric has started.
inline const simulated_efa::statistics& simulation() {
  static const void* const found = [] {
    void* const loaded = ::dlopen(COFAB_SIMULATED_EFA, RTLD_NOW | RTLD_NOLOAD);
    REQUIRE(loaded != nullptr);
    return ::dlsym(loaded, simulated_efa::statistics_symbol);
  }();
  return *static_cast<const simulated_efa::statistics*>(found);
}

}  // namespace cofab::test
