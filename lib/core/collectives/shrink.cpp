// Agreeing on who is left, while more ranks may die.
//
// The lowest rank that is present leads. It hears from all higher ones, proposes a list of members,
// waits until each has stored it, and then tells them to take it. If it goes, the next rank leads,
// and proposes the list that it has stored, if any. So once one rank has taken a list, no other
// list can be proposed.

#include "core/collectives/collective.hpp"
#include "core/engine/engine.hpp"

#include <cofab/as_result.hpp>
#include <cofab/comm.hpp>
#include <cofab/when_all.hpp>
#include <cofab/when_any.hpp>

namespace cofab {
namespace detail {
namespace {

using numbers = std::vector<std::uint32_t>;

/// The context of a rank that is no member. Only the world has it.
constexpr std::uint32_t left_out = 0;

class agreement {
 public:
  agreement(const comm_ptr& parent, std::source_location where)
      : parent_(parent),
        where_(where),
        talk_{first_shrink + 2 * parent->shrinks_started++},
        call_(parent, signature_, where, talk_) {}

  task<comm> reach() {
    try {
      bool decided = false;
      for (std::size_t leader = 0; leader < call_.rank() && !decided; ++leader) {
        co_await while_present(leader, follow(leader, decided));
      }
      if (!decided) {
        co_await lead();
      }
    } catch (...) {
      // Others may have taken the list already, and would wait for this rank.
      if (worker& here = *current_worker(); !contexts_.empty()) {
        engine::of(here).renounce(*communicator().state(), here);
      }
      call_.abandon();
    }
    worker& here = *current_worker();
    engine::of(here).retire(*parent_, talk_.value, here);
    engine::of(here).retire(*parent_, knock().value, here);
    co_return communicator();
  }

 private:
  [[nodiscard]] tag knock() const noexcept { return tag{talk_.value + 1}; }

  /// Runs `talk` unless `other` is gone, or has decided without us. Nobody receives a knock: it
  /// ends when `other` has decided, and discards it.
  task<> while_present(std::size_t other, task<> talk) {
    collective_send knocking(send_op(message_op::kind::ssend, *parent_, static_cast<int>(other),
                                     knock(), internal_context, {}, where_),
                             parent_->context | internal_context);
    const auto ended = co_await as_result(when_any(std::move(talk), knocking));
    if (!ended && ended.error() != errc::peer_failed && ended.error() != errc::peer_closed) {
      std::rethrow_exception(ended.exception());
    }
  }

  [[nodiscard]] exchange_op<recv_op> tell(std::size_t other, bytes news = {}) const noexcept {
    return call_.exchange(only_if(true, other), news, no_peer, {});
  }

  [[nodiscard]] exchange_op<recv_op> hear(std::size_t other,
                                          writable_bytes news = {}) const noexcept {
    return call_.exchange(no_peer, {}, only_if(true, other), news);
  }

  /// A context, and then the ranks that are dead to this one. Each leader gets a new context, so
  /// that lists which differ share none.
  [[nodiscard]] numbers application() const {
    worker& here = *current_worker();
    engine& host = engine::of(here);
    numbers made = host.while_inside(here, [&] { return host.dead_members(*parent_); });
    made.insert(made.begin(), host.new_context());
    return made;
  }

  /// After a partition, ranks that we reach may have lost each other. Only one of such a pair
  /// stays.
  [[nodiscard]] numbers choose(const std::vector<numbers>& applications) {
    numbers chosen(call_.size(), left_out);
    for (std::size_t rank = 0; rank < chosen.size(); ++rank) {
      chosen[rank] = applications[rank].empty() ? left_out : applications[rank].front();
    }
    for (std::size_t rank = 0; rank < chosen.size(); ++rank) {
      for (std::size_t i = 1; chosen[rank] != left_out && i < applications[rank].size(); ++i) {
        const std::size_t dead = applications[rank][i];
        call_.check_load(dead < chosen.size() && dead != call_.rank());
        chosen[dead] = left_out;
      }
    }
    return chosen;
  }

  task<> follow(std::size_t leader, bool& decided) {
    const numbers ours = application();
    co_await tell(leader, std::as_bytes(std::span(ours)));
    numbers proposal(call_.size());
    co_await hear(leader, std::as_writable_bytes(std::span(proposal)));
    call_.check_load(proposal[call_.rank()] != left_out);
    contexts_ = std::move(proposal);
    co_await tell(leader);
    co_await hear(leader);
    decided = true;
  }

  task<> lead() {
    std::vector<numbers> heard(call_.size());
    std::vector<task<>> calls;
    for (std::size_t other = call_.rank() + 1; other < call_.size(); ++other) {
      calls.push_back(while_present(other, hear_application(other, heard[other])));
    }
    co_await when_all(std::move(calls));
    if (contexts_.empty()) {
      heard[call_.rank()] = application();
      contexts_ = choose(heard);
    }
    for (const auto step : {&agreement::propose, &agreement::announce}) {
      calls.clear();
      for (std::size_t other = call_.rank() + 1; other < call_.size(); ++other) {
        if (!heard[other].empty() && contexts_[other] != left_out) {
          calls.push_back(while_present(other, (this->*step)(other)));
        }
      }
      co_await when_all(std::move(calls));
    }
  }

  task<> hear_application(std::size_t other, numbers& heard) {
    const stored_message_ptr got = co_await call_.hear_from(other);
    heard.resize(got->size / sizeof(std::uint32_t));
    const writable_bytes whole = std::as_writable_bytes(std::span(heard));
    fabric::copy_bytes(whole.data(), got->payload().first(whole.size()));
  }

  task<> propose(std::size_t other) {
    co_await tell(other, std::as_bytes(std::span(contexts_)));
    co_await hear(other);
  }

  task<> announce(std::size_t other) { co_await tell(other); }

  [[nodiscard]] comm communicator() const {
    std::vector<member> members;
    int own_rank = 0;
    for (std::size_t rank = 0; rank < contexts_.size(); ++rank) {
      if (rank == call_.rank()) {
        own_rank = static_cast<int>(members.size());
      }
      if (contexts_[rank] != left_out) {
        members.push_back({parent_->members[rank].peer, contexts_[rank]});
      }
    }
    return comm(parent_->derive(own_rank, std::move(members), where_));
  }

  const comm_ptr& parent_;
  std::source_location where_;
  tag talk_;
  signature signature_ = sign(collective_kind::shrink);
  collective call_;
  /// The last list proposed: each rank's context in the new communicator.
  numbers contexts_;
};

task<comm> agree_on_survivors(comm_ptr parent, std::source_location where) {
  agreement survivors(parent, where);
  co_return co_await survivors.reach();
}

}  // namespace
}  // namespace detail

task<comm> collectives::shrink(location where) const {
  return detail::agree_on_survivors(state_, where).in_order();
}

}  // namespace cofab
