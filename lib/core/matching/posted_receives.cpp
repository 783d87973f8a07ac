#include "core/matching/posted_receives.hpp"

namespace cofab::detail {

recv_state* posted_receives::search(const match_key& message) {
  recv_state* found = oldest_indexed(message);
  if (found == nullptr && queued_ != 0) {
    if (matches(queue_.front().key, message)) {
      found = &queue_.front();
    } else {
      index_queue();
      found = oldest_indexed(message);
    }
  }
  if (found != nullptr) {
    remove(*found);
  }
  return found;
}

inline recv_state* posted_receives::oldest_indexed(const match_key& message) noexcept {
  match_link* oldest = nullptr;
  for (wildcards blanks = 0; blanks < wildcard_combinations; ++blanks) {
    if (indexed_[blanks] != 0) {
      match_link* const candidate = index_.first(pattern_for(message, blanks));
      if (candidate != nullptr && (oldest == nullptr || candidate->order < oldest->order)) {
        oldest = candidate;
      }
    }
  }
  return static_cast<recv_state*>(oldest);
}

void posted_receives::index_queue() {
  for (; queued_ != 0; --queued_) {
    index(queue_.pop_front());
  }
}

void posted_receives::index(recv_state& receive) {
  receive.state = message_op::phase::indexed;
  ++indexed_[wildcards_of(receive.key)];
  index_.insert(receive);
}

}  // namespace cofab::detail
