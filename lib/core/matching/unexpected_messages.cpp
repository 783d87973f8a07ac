#include "core/matching/unexpected_messages.hpp"

#include <array>

namespace cofab::detail {

struct index_entry : match_link {
  stored_message* message;
};

struct index_entries : block_allocated {
  std::array<index_entry, wildcard_combinations> by_wildcards;
};

unexpected_messages::~unexpected_messages() {
  while (!arrivals_.empty()) {
    remove(arrivals_.front());
  }
}

std::vector<stored_message*> unexpected_messages::all() const {
  std::vector<stored_message*> messages;
  for (stored_message& each : arrivals_) {
    messages.push_back(&each);
  }
  return messages;
}

stored_message* unexpected_messages::search(const match_key& pattern) {
  const wildcards blanks = wildcards_of(pattern);
  const auto bit = static_cast<std::uint8_t>(1U << blanks);

  // The messages that are not yet indexed this way are the newest ones.
  stored_message* oldest_missing = nullptr;
  for (stored_message* each = arrivals_.last(); each != nullptr && (each->indexed_by & bit) == 0;
       each = arrivals_.before(*each)) {
    oldest_missing = each;
  }
  for (stored_message* each = oldest_missing; each != nullptr; each = arrivals_.after(*each)) {
    if (each->entries == nullptr) {
      each->entries = new index_entries;
    }
    index_entry& entry = each->entries->by_wildcards[blanks];
    entry.key = pattern_for(each->key, blanks);
    entry.order = ++last_order_;
    entry.message = each;
    index_.insert(entry);
    each->indexed_by |= bit;
  }

  match_link* const found = index_.first(pattern);
  return found != nullptr ? static_cast<index_entry*>(found)->message : nullptr;
}

void unexpected_messages::remove_entries(stored_message& message) noexcept {
  for (wildcards blanks = 0; blanks < wildcard_combinations; ++blanks) {
    if ((message.indexed_by & (1U << blanks)) != 0) {
      index_.erase(message.entries->by_wildcards[blanks]);
    }
  }
  delete std::exchange(message.entries, nullptr);
}

}  // namespace cofab::detail
