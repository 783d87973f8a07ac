#pragma once

#include "sched/cpu.hpp"

#include <cofab/detail/message_op.hpp>

#include <bit>
#include <vector>

namespace cofab::detail {

/// A hash table of queues, one for each key, that allocates nothing per entry. The entries of a key
/// form a ring by their `order`, and the first stands for them in its bucket's chain.
class match_index {
 public:
  [[nodiscard]] bool empty() const noexcept { return keys_ == 0; }
  [[nodiscard]] std::size_t size() const noexcept { return keys_; }

  /// The entry with this key that has the lowest `order`, or null.
  [[nodiscard]] match_link* first(const match_key& key) noexcept { return *find(key); }

  void insert(match_link& entry);

  void erase(match_link& entry) noexcept {
    match_link** const place = find(entry.key);
    if (entry.next == &entry) {
      *place = entry.next_key;
      --keys_;
      return;
    }
    if (*place == &entry) {
      *place = static_cast<match_link*>(entry.next);
      (*place)->next_key = entry.next_key;
    }
    unlink(entry);
  }

  /// Calls `visit` with each entry, in no useful order.
  template <class Visitor>
  void for_each(Visitor visit) {
    shrink_if_sparse();
    for (match_link* head : buckets_) {
      for (; head != nullptr; head = head->next_key) {
        match_link* entry = head;
        do {
          visit(*entry);
          entry = static_cast<match_link*>(entry->next);
        } while (entry != head);
      }
    }
  }

  void prefetch_bucket(const match_key& key) const noexcept {
    prefetch(static_cast<const void*>(&buckets_[bucket_of(key)]));
  }

  /// Fetches the two lines of the entry that `first` will most likely find.
  void prefetch_entry(const match_key& key) const noexcept {
    const auto entry = reinterpret_cast<std::uintptr_t>(buckets_[bucket_of(key)]);
    prefetch(reinterpret_cast<const void*>(entry + 16));
    prefetch(reinterpret_cast<const void*>(entry + 80));
  }

 private:
  [[nodiscard]] std::size_t bucket_of(const match_key& key) const noexcept {
    const std::uint64_t route = (std::uint64_t{key.peer} << 32) | key.context;
    const std::uint64_t mixed = (key.tag ^ (route * 0xff51afd7ed558ccd)) * 0x9e3779b97f4a7c15;
    return ((mixed ^ (mixed >> 32)) * 0xc4ceb9fe1a85ec53) >> shift_;
  }

  match_link** find(const match_key& key) noexcept {
    match_link** place = &buckets_[bucket_of(key)];
    while (*place != nullptr && (*place)->key != key) {
      place = &(*place)->next_key;
    }
    return place;
  }

  void shrink_if_sparse();
  void rehash(std::size_t buckets);

  static constexpr std::size_t least_buckets = 64;

  std::vector<match_link*> buckets_ = std::vector<match_link*>(least_buckets);
  int shift_ = std::countl_zero(least_buckets) + 1;
  std::size_t keys_ = 0;
};

}  // namespace cofab::detail
