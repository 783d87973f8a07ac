#include "table.hpp"

#include <bit>
#include <functional>
#include <utility>

namespace kv {
namespace {

/// The low bits have already chosen the shard, so they may be the same for all of its keys.
std::size_t hash_of(std::string_view key) {
  return std::rotr(std::hash<std::string_view>{}(key), 16);
}

}  // namespace

std::optional<std::string_view> table::get(std::string_view key) const {
  const auto& slot = slots_[locate(key, hash_of(key))];
  return slot ? std::optional(slot->value()) : std::nullopt;
}

void table::set(std::string_view key, std::string_view value) {
  if (4 * size_ >= 3 * slots_.size()) {
    grow();
  }
  const std::size_t hash = hash_of(key);
  auto& slot = slots_[locate(key, hash)];
  if (slot && slot->value().size() == value.size()) {
    value.copy(slot->bytes.data() + key.size(), value.size());
    return;
  }
  entry fresh{.hash = hash, .key_size = key.size()};
  fresh.bytes.reserve(key.size() + value.size());
  fresh.bytes.append(key).append(value);
  size_ += slot ? 0 : 1;
  slot.emplace(std::move(fresh));
}

bool table::erase(std::string_view key) {
  std::size_t hole = locate(key, hash_of(key));
  if (!slots_[hole]) {
    return false;
  }
  slots_[hole].reset();
  --size_;
  // A search stops at a hole, so entries that were pushed past this one move back.
  for (std::size_t next = wrap(hole + 1); slots_[next]; next = wrap(next + 1)) {
    if (wrap(next - slots_[next]->hash) >= wrap(next - hole)) {
      slots_[hole].swap(slots_[next]);
      hole = next;
    }
  }
  return true;
}

std::size_t table::locate(std::string_view key, std::size_t hash) const {
  std::size_t index = wrap(hash);
  while (slots_[index] && (slots_[index]->hash != hash || slots_[index]->key() != key)) {
    index = wrap(index + 1);
  }
  return index;
}

void table::grow() {
  for (auto& slot : std::exchange(slots_, decltype(slots_)(2 * slots_.size()))) {
    if (slot) {
      slots_[locate(slot->key(), slot->hash)].swap(slot);
    }
  }
}

}  // namespace kv
