#pragma once

#include "table.hpp"
#include "wire.hpp"

#include <cstddef>
#include <mutex>
#include <string>
#include <string_view>

namespace kv {

/// This rank's share of the keys. Any worker may use it.
class shard {
 public:
  /// Replaces `answers` with those to the first of `operations`, and to as many more as fit in a
  /// budget. The caller asks again for the rest, so a few GETs cannot demand gigabytes at once.
  void execute(std::string_view operations, std::string& answers);

  [[nodiscard]] std::size_t size() const;

 private:
  answer apply(const operation& next);

  // Never held across a co_await, so a plain mutex does.
  mutable std::mutex mutex_;
  table values_;
};

}  // namespace kv
