#include "fabric/bootstrap/rendezvous/meeting.hpp"
#include "fabric/connect/tcp.hpp"
#include "fabric/phrases.hpp"

#include <fmt/core.h>
#include <poll.h>

#include <algorithm>
#include <cerrno>
#include <list>

namespace cofab::fabric::rendezvous {
namespace {

using namespace std::chrono_literals;

/// On every address, since MASTER_ADDR may be one that is forwarded to this host.
unique_fd listen_at(const meeting& terms) {
  try {
    if (terms.host.empty()) {
      unique_fd listener = listen_locally(terms.socket_name(), SOCK_STREAM);
      checked(listener.get(), "listening");
      return listener;
    }
    const bool has_ipv6 = static_cast<bool>(unique_fd(socket(AF_INET6, SOCK_STREAM, 0)));
    return listen_on(
        *ip_address::parse(fmt::format("{}:{}", has_ipv6 ? "[::]" : "0.0.0.0", terms.port)));
  } catch (const error& cause) {
    throw error(detail::errc_of(cause),
                fmt::format("joining the job: rank 0 cannot have {} ({}); unless rank 0 runs "
                            "twice, set COFAB_RENDEZVOUS_PORT",
                            terms.place(), detail::context_of(cause)));
  }
}

class master {
 public:
  explicit master(meeting terms)
      : terms_(std::move(terms)), listener_(listen_at(terms_)), members_(terms_.size) {
    listener_watch_ = events_.watch(listener_.get(), [this] { accept_caller(); });
  }

  std::vector<std::string> all_gather(const std::string& mine) {
    texts_.assign(terms_.size, {});
    texts_.front() = mine;
    heard_ = 1;
    deadline_ = clock::now() + terms_.patience;
    for (peer_id rank = 1; rank < terms_.size && !listener_; ++rank) {
      members_[rank]->has_shared = false;
    }
    serve_until([this] { return heard_ == terms_.size || verdict_; });
    if (heard_ < terms_.size && !verdict_) {
      blame_the_missing();
    }
    if (verdict_) {
      announce_verdict();
    }

    // Before anyone hears, so that a call for the next runtime cannot land here.
    listener_watch_.reset();
    listener_ = {};
    callers_.clear();
    const message table{.what = message::kind::table, .texts = texts_};
    for (peer_id rank = 1; rank < terms_.size; ++rank) {
      members_[rank]->wire.send(table, clock::now() + terms_.patience);
    }
    return texts_;
  }

 private:
  /// Connections that have proved nothing yet. A member that is pushed out calls again.
  static constexpr std::size_t most_callers = 256;

  struct contact {
    line wire;
    reactor::subscription watch{};
    bool has_shared = false;
  };

  using caller = std::list<contact>::iterator;

  template <class Condition>
  void serve_until(Condition done) {
    while (!done() && wait_for(events_.descriptor(), POLLIN, deadline_)) {
      events_.dispatch();
    }
  }

  void accept_caller() {
    unique_fd socket = accept_from(listener_.get(), longest_silence);
    const bool exhausted = !socket && (errno == EMFILE || errno == ENFILE);
    if (exhausted && callers_.empty()) {
      listener_watch_.reset();
      decide(
          errc::limit_exceeded, 0,
          fmt::format("rank 0 needs a descriptor for each of {} ranks (ulimit -n)", terms_.size));
    } else if (exhausted) {
      // The oldest may be a member that has only just called, so that a retry would never end.
      listener_watch_ = events_.after(50ms, [this] { make_room(); });
    } else if (socket) {
      if (callers_.size() == most_callers) {
        callers_.pop_front();
      }
      const caller added = callers_.insert(callers_.end(), {line(std::move(socket), terms_)});
      added->watch = events_.watch(added->wire.descriptor(), [this, added] { hear_caller(added); });
    }
  }

  void make_room() {
    callers_.clear();
    listener_watch_ = events_.watch(listener_.get(), [this] { accept_caller(); });
  }

  void hear_caller(caller from) {
    try {
      if (const auto share = from->wire.receive()) {
        admit(*from, *share);
      } else if (!from->wire.closed()) {
        return;
      }
    } catch (const stranger& why) {
      from->wire.refuse();
      last_refusal_ = why.what();
    }
    callers_.erase(from);
  }

  void admit(contact& newcomer, const message& share) {
    if (share.size != terms_.size || share.rank == 0 || share.rank >= terms_.size) {
      decide(errc::invalid_argument, share.rank,
             fmt::format("rank {} has WORLD_SIZE {}, but rank 0 has {}", share.rank, share.size,
                         terms_.size));
    } else if (hear_member(share.rank)) {
      decide(errc::invalid_argument, share.rank,
             fmt::format("two processes have RANK {}", share.rank));
    }
    if (verdict_) {
      tell_verdict(newcomer);
      return;
    }
    newcomer.watch.reset();
    contact& member = members_[share.rank].emplace(std::move(newcomer));
    member.watch =
        events_.watch(member.wire.descriptor(), [this, rank = share.rank] { hear_member(rank); });
    take(share.rank, share);
  }

  /// Returns whether it is there.
  bool hear_member(peer_id rank) {
    std::optional<contact>& member = members_[rank];
    if (!member) {
      return false;
    }
    try {
      if (const auto share = member->wire.receive(); share && !member->has_shared) {
        take(rank, *share);
      }
      if (!member->wire.closed()) {
        return true;
      }
    } catch (const stranger& why) {
      last_refusal_ = why.what();
    }
    if (listener_) {
      --heard_;  // It may be restarted.
    } else {
      decide(errc::peer_failed, rank, fmt::format("rank {} ended while the job started", rank));
    }
    member.reset();
    return false;
  }

  void take(peer_id rank, const message& share) {
    members_[rank]->has_shared = true;
    texts_[rank] = share.texts.front();
    ++heard_;
    // Whoever runs out of patience first should still learn who is missing.
    deadline_ = std::min(deadline_, clock::now() + std::chrono::milliseconds(share.detail));
  }

  void blame_the_missing() {
    constexpr std::size_t most_runs = 32;
    std::vector<int> missing;
    for (peer_id rank = 1; rank < terms_.size; ++rank) {
      if (!members_[rank] || !members_[rank]->has_shared) {
        missing.push_back(static_cast<int>(rank));
      }
    }
    const char* advice = terms_.presumes_one_host ? "; MASTER_ADDR is a loopback address, so for "
                                                    "ranks on other hosts give this host's name"
                                                  : "";
    decide(
        errc::timed_out, static_cast<peer_id>(missing.front()),
        fmt::format("{} did not join {} at {}{}{}", phrases::ranks(missing, most_runs),
                    within_start_timeout(terms_.patience), terms_.place(), advice,
                    last_refusal_.empty() ? "" : "; a caller was refused that " + last_refusal_));
  }

  void decide(errc code, peer_id culprit, std::string text) {
    if (!verdict_) {
      text.resize(std::min(text.size(), directory::longest_address));
      verdict_ = {message::kind::verdict,
                  culprit,
                  terms_.size,
                  static_cast<std::uint32_t>(code),
                  {std::move(text)}};
    }
  }

  void tell_verdict(contact& listener) { listener.wire.send(*verdict_, {}); }

  [[noreturn]] void announce_verdict() {
    for (std::optional<contact>& member : members_) {
      if (member) {
        tell_verdict(*member);
        member.reset();
      }
    }
    const auto code = static_cast<errc>(verdict_->detail);
    if (listener_ && code != errc::timed_out) {
      // Those who are between two calls would otherwise wait in vain.
      deadline_ = clock::now() + 4 * longest_pause;
      serve_until([] { return false; });
    }
    throw error(code, "joining the job: " + verdict_->texts.front(),
                static_cast<int>(verdict_->rank));
  }

  meeting terms_;
  reactor events_;
  /// Open during the first round.
  unique_fd listener_;
  reactor::subscription listener_watch_;
  std::list<contact> callers_;
  std::vector<std::optional<contact>> members_;
  std::vector<std::string> texts_;
  peer_id heard_ = 0;
  clock::time_point deadline_;
  std::string last_refusal_;
  std::optional<message> verdict_;
};

}  // namespace

gathering::exchange meet_as_master(meeting terms) {
  return [self = std::make_shared<master>(std::move(terms))](const std::string& mine) {
    return self->all_gather(mine);
  };
}

}  // namespace cofab::fabric::rendezvous
