#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kv {

/// A hash table of strings, with linear probing. A search costs two cache misses, where
/// `std::unordered_map` takes four or more.
class table {
 public:
  /// The view is valid until the table changes.
  [[nodiscard]] std::optional<std::string_view> get(std::string_view key) const;
  void set(std::string_view key, std::string_view value);
  bool erase(std::string_view key);

  [[nodiscard]] std::size_t size() const { return size_; }

 private:
  struct entry {
    std::size_t hash = 0;
    std::size_t key_size = 0;
    std::string bytes{};  ///< The key and then the value.

    [[nodiscard]] std::string_view key() const { return {bytes.data(), key_size}; }
    [[nodiscard]] std::string_view value() const {
      return std::string_view(bytes).substr(key_size);
    }
  };

  /// The slot that holds `key`, or the empty one where it belongs.
  [[nodiscard]] std::size_t locate(std::string_view key, std::size_t hash) const;
  [[nodiscard]] std::size_t wrap(std::size_t index) const { return index & (slots_.size() - 1); }
  void grow();

  /// A power of two, and at least a quarter empty.
  std::vector<std::optional<entry>> slots_ = decltype(slots_)(16);
  std::size_t size_ = 0;
};

}  // namespace kv
