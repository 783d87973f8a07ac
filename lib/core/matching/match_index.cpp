#include "core/matching/match_index.hpp"

#include <algorithm>

namespace cofab::detail {

void match_index::insert(match_link& entry) {
  match_link** const place = find(entry.key);
  match_link* const head = *place;
  if (head == nullptr) {
    entry.previous = entry.next = &entry;
    entry.next_key = nullptr;
    *place = &entry;
    if (++keys_ > buckets_.size() / 2) {
      rehash(2 * buckets_.size());
    }
  } else if (static_cast<match_link*>(head->previous)->order < entry.order) {
    link_before(*head, entry);
  } else {
    // Only a receive that regains its place comes here, and it belongs near the front.
    match_link* later = head;
    while (later->order < entry.order) {
      later = static_cast<match_link*>(later->next);
    }
    link_before(*later, entry);
    if (later == head) {
      entry.next_key = head->next_key;
      *place = &entry;
    }
  }
}

void match_index::shrink_if_sparse() {
  if (const std::size_t enough = std::max(std::bit_ceil(4 * keys_), least_buckets);
      enough < buckets_.size() / 2) {
    rehash(enough);
  }
}

void match_index::rehash(std::size_t buckets) {
  const std::vector<match_link*> old = std::exchange(buckets_, std::vector<match_link*>(buckets));
  shift_ = std::countl_zero(buckets) + 1;
  for (match_link* head : old) {
    while (head != nullptr) {
      match_link* const moved = std::exchange(head, head->next_key);
      moved->next_key = std::exchange(buckets_[bucket_of(moved->key)], moved);
    }
  }
}

}  // namespace cofab::detail
