#include "core/matching/match_index.hpp"

namespace cofab::detail {

void match_index::insert(match_link& entry) {
  match_link** const place = find(entry.key);
  match_link* const head = *place;
  if (head == nullptr) {
    entry.previous = entry.next = &entry;
    entry.next_key = nullptr;
    *place = &entry;
    if (++keys_ > buckets_.size() / 2) {
      grow();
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

void match_index::grow() {
  std::vector<match_link*> old(buckets_.size() * 2);
  old.swap(buckets_);
  --shift_;
  for (match_link* head : old) {
    while (head != nullptr) {
      match_link* const moved = std::exchange(head, head->next_key);
      moved->next_key = std::exchange(buckets_[bucket_of(moved->key)], moved);
    }
  }
}

std::vector<match_link*> match_index::entries() const {
  std::vector<match_link*> all;
  for (match_link* head : buckets_) {
    for (; head != nullptr; head = head->next_key) {
      match_link* entry = head;
      do {
        all.push_back(entry);
        entry = static_cast<match_link*>(entry->next);
      } while (entry != head);
    }
  }
  return all;
}

}  // namespace cofab::detail
