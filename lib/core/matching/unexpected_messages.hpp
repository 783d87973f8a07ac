#pragma once

#include "core/matching/match_index.hpp"
#include "core/matching/pattern.hpp"
#include "core/matching/stored_message.hpp"

#include <vector>

namespace cofab::detail {

/// The messages that wait for a receive. Finding the oldest that matches takes constant time,
/// amortised: a message enters the hash table only once a receive has had to look past the oldest,
/// and then only under the wildcards of that receive.
class unexpected_messages {
 public:
  unexpected_messages() = default;
  ~unexpected_messages();
  unexpected_messages(const unexpected_messages&) = delete;
  unexpected_messages& operator=(const unexpected_messages&) = delete;

  [[nodiscard]] bool empty() const noexcept { return arrivals_.empty(); }

  void add(stored_message_ptr message) noexcept { arrivals_.push_back(*message.release()); }

  [[nodiscard]] stored_message* find(const match_key& pattern) {
    if (arrivals_.empty()) [[likely]] {
      return nullptr;
    }
    return matches(pattern, arrivals_.front().key) ? &arrivals_.front() : search(pattern);
  }

  stored_message_ptr remove(stored_message& message) noexcept {
    unlink(message);
    if (message.entries != nullptr) {
      remove_entries(message);
    }
    return stored_message_ptr(&message);
  }

  /// Oldest first.
  [[nodiscard]] std::vector<stored_message*> all() const;

 private:
  stored_message* search(const match_key& pattern);
  void remove_entries(stored_message& message) noexcept;

  list<stored_message> arrivals_;
  match_index index_;
  std::uint64_t last_order_ = 0;
};

}  // namespace cofab::detail
