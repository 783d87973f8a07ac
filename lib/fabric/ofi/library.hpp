#pragma once

#include <rdma/fabric.h>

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
