// Collectives that have failed: telling the members, and ending what still waits for them.

#include "core/engine/collective_send.hpp"
#include "core/engine/extension.hpp"

namespace cofab::detail {
namespace {

constexpr std::chrono::milliseconds last_chance_length{500};
constexpr std::size_t most_untold = 64;

}  // namespace

abandonment engine::abandon(const comm_state& comm, std::uint64_t sequence, abandonment why,
                            worker& here) {
  const visit inside(*this, here);
  why = abandon_inside(comm, sequence, why);
  if (sequence < first_shrink && comm.collectives_running.load() == 1) {
    abandoned_.merge_up_to(comm.context | internal_context, sequence);
  }
  return why;
}

abandonment engine::abandon_inside(const comm_state& comm, std::uint64_t sequence,
                                   abandonment why) {
  const std::uint32_t context = comm.context | internal_context;
  const abandonment* const earlier = abandoned_.find(context, sequence);
  if (earlier != nullptr) {
    why = *earlier;
  }
  on_abandon(context, sequence, why);
  spread({comm.shared_from_this(), record_kind::abandon, sequence, why}, earlier == nullptr);
  if (why.code == errc::peer_failed) {
    doom(comm, why.culprit);
  }
  serve_peers();
  return why;
}

/// The first to know tells every member, since one that has not arrived would pass nothing on. It
/// may go before its new links are up, so the others tell those that are or get in touch with them.
void engine::spread(bad_news news, bool first_to_know) {
  // Meeting the strangers is what clears the list.
  const bool tells_all = first_to_know || untold_.size() >= most_untold;
  for (const member& other : news.comm->members) {
    if (other.peer == network_.rank()) {
      continue;
    }
    if (tells_all || peers_[other.peer]) {
      tell(contact(other.peer), other, news);
    } else {
      ++news.strangers;
    }
  }
  if (news.strangers != 0) {
    untold_.push_back(std::move(news));
  }
}

void engine::tell(peer& to, const member& as, const bad_news& news) {
  const control content{{static_cast<std::uint32_t>(news.why.culprit), 0},
                        static_cast<std::uint64_t>(news.why.code)};
  queue_control(to, {news.kind, content, as.context | internal_context, news.sequence});
}

void engine::tell_newcomer(peer& met) {
  for (bad_news& news : untold_) {
    if (const int rank = news.comm->rank_of(met.id); rank >= 0) {
      tell(met, news.comm->members[static_cast<std::size_t>(rank)], news);
      --news.strangers;
    }
  }
  std::erase_if(untold_, [](const bad_news& news) { return news.strangers == 0; });
}

void engine::on_abandon(std::uint32_t context, std::uint64_t sequence, abandonment why) {
  if ((context & internal_context) == 0 || !abandoned_.abandon(context, sequence, why)) {
    return;
  }
  recheck_collectives_ = has_follow_up_ = true;
  while (stored_message* found = unexpected_.find({sequence, context, match_key::any_peer})) {
    discard(unstore(*found));
  }
}

void engine::retire(const comm_state& comm, std::uint64_t sequence, worker& here) {
  const visit inside(*this, here);
  on_abandon(comm.context | internal_context, sequence, {errc::peer_closed, comm.rank});
  serve_peers();
}

/// It looks at all that waits, and so runs once for all the bad news of a turn.
void engine::fail_abandoned_operations() {
  recheck_collectives_ = false;
  fail_abandoned_receives();
  for (stored_message* const message : unexpected_.all()) {
    if (abandoned_.find(message->key.context, message->key.tag) != nullptr) {
      discard(unstore(*message));
    }
  }
  for (send_state* op : uncommitted_sends()) {
    if ((op->key.context & internal_context) == 0) {
      continue;
    }
    const abandonment* const why =
        abandoned_.find(static_cast<collective_send*>(op)->own_context, op->key.tag);
    if (why != nullptr && take_back(*op)) {
      blame(*op, *why);
      complete(*op);
    }
  }
}

void engine::fail_abandoned_receives() {
  for (recv_state* op :
       posted_.select([this](const recv_state& each) { return abandoned(each.key) != nullptr; })) {
    posted_.remove(*op);
    can_be_matched(*op);
    complete(*op);
  }
}

void engine::reconsider(std::uint32_t context) {
  fail_abandoned_receives();
  if (abandoned({0, context, network_.rank()}) == nullptr) {
    return;
  }
  for (const std::uint32_t each : {context, context | internal_context}) {
    while (stored_message* found =
               unexpected_.find({0, each | match_key::any_tag_bit, match_key::any_peer})) {
      discard(unstore(*found));
    }
  }
}

void engine::renounce(const comm_state& comm, worker& here) {
  const visit inside(*this, here);
  end_collectives(comm, {errc::cancelled, comm.rank});
  serve_peers();
}

void engine::end_collectives(const comm_state& comm, abandonment why) {
  if (std::exchange(comm.doom_spread, true)) {
    return;
  }
  const bad_news news{comm.shared_from_this(), record_kind::doom, comm.collectives_started.load(),
                      why};
  spread(news, on_doom(comm.context | internal_context, news.sequence, why));
  last_chances_.push_back({now() + last_chance_length, comm.context | internal_context, why});
}

/// Fails the collectives that were under way at a death, and still are. The dead rank may have
/// done its part, so they had a last chance; but they must not wait for members that compute.
bool engine::end_last_chances() noexcept {
  if (now() < last_chances_.front().end) {
    return false;
  }
  catch_up();
  for (const duration time = now(); !last_chances_.empty() && last_chances_.front().end <= time;
       last_chances_.pop_front()) {
    on_doom(last_chances_.front().context, 0, last_chances_.front().why);
  }
  return true;
}

/// Returns false if that was known.
bool engine::on_doom(std::uint32_t context, std::uint64_t first, abandonment why) {
  if ((context & internal_context) == 0 || !abandoned_.doom(context, first, why)) {
    return false;
  }
  recheck_collectives_ = has_follow_up_ = true;
  return true;
}

const abandonment* engine::abandoned(const match_key& key) const noexcept {
  const abandonment* const why =
      (key.context & internal_context) != 0 ? abandoned_.find(key.context, key.tag) : nullptr;
  const bool extended = (key.context & extension_context) != 0 && extension_;
  return why == nullptr && extended ? extension_->obstacle(key) : why;
}

}  // namespace cofab::detail
