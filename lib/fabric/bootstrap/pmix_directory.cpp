#include "fabric/bootstrap/pmix_directory.hpp"

#include "fabric/bootstrap/pmix_client.hpp"
#include "fabric/phrases.hpp"

#include <fmt/core.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <map>
#include <mutex>

namespace cofab::fabric {
namespace {

using namespace std::chrono_literals;

/// Carries work from the thread of libpmix to the reactor. It may outlive the directory.
class pmix_inbox {
 public:
  [[nodiscard]] int descriptor() const noexcept { return bell_.get(); }

  void post(std::function<void()> work) {
    const std::scoped_lock lock(mutex_);
    waiting_.push_back(std::move(work));
    eventfd_write(bell_.get(), 1);
  }

  void run() {
    for (const auto& work : take()) {
      work();
    }
  }

 private:
  std::vector<std::function<void()>> take() {
    const std::scoped_lock lock(mutex_);
    eventfd_t rings = 0;
    eventfd_read(bell_.get(), &rings);
    return std::exchange(waiting_, {});
  }

  unique_fd bell_{checked(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd")};
  std::mutex mutex_;
  std::vector<std::function<void()>> waiting_;
};

/// Each rank puts a secret of its own beside its address. One secret for all would have to come
/// from some rank, which may start late, or be gone with its host's server before it is asked.
class pmix_directory final : public directory {
 public:
  pmix_directory(reactor& events, std::chrono::nanoseconds patience)
      : events_(events), patience_(patience) {}

  [[nodiscard]] peer_id rank() const noexcept override { return client_.rank(); }
  [[nodiscard]] peer_id size() const noexcept override { return client_.size(); }
  [[nodiscard]] std::string job_name() const override { return client_.job_name(); }
  [[nodiscard]] const secret& job_secret() const noexcept override { return secret_; }
  [[nodiscard]] bool spans_hosts() const noexcept override { return client_.spans_hosts(); }

  [[nodiscard]] const secret& secret_of(peer_id peer) const noexcept override {
    return cards_.at(peer).key;
  }

  void publish(const std::string& address, std::function<void(peer_id, entry)> on_entry) override {
    client_.put(key_, secret_text_ + address);
    on_entry_ = std::move(on_entry);
    watch_ = events_.watch(inbox_->descriptor(), [this] { inbox_->run(); });
  }

  void look_up(peer_id peer) noexcept override {
    if (const auto known = cards_.find(peer); known != cards_.end()) {
      inbox_->post([this, known] { on_entry_(known->first, known->second.address); });
    } else if (searches_.try_emplace(peer).second) {
      fetch(peer);
      if (!next_check_) {
        check_after(first_check);
      }
    }
  }

  void withdraw() noexcept override {
    watch_.reset();
    next_check_.reset();
    searches_.clear();
  }

 private:
  using clock = std::chrono::steady_clock;
  using rank_state = pmix_client::rank_state;

  static constexpr std::chrono::nanoseconds first_check = 100ms;
  static constexpr std::chrono::nanoseconds slowest_check = 1s;

  struct card {
    secret key;
    std::string address;
  };

  struct search {
    clock::time_point began = clock::now();
    rank_state state = rank_state::unknown;
    /// The sum of the pauses between checks, so that time in which this rank computes is left out.
    std::chrono::nanoseconds unknown_for{};
    reactor::subscription retry;
  };

  void fetch(peer_id peer) {
    client_.fetch(peer, key_, [this, inbox = inbox_, peer](pmix_client::fetched got) {
      inbox->post([this, peer, got = std::move(got)] { on_fetched(peer, got); });
    });
  }

  void on_fetched(peer_id peer, const pmix_client::fetched& got) {
    const auto wanted = searches_.find(peer);
    if (wanted == searches_.end()) {
      return;
    }
    if (const std::size_t split = secret_text_.size(); got.value && got.value->size() > split) {
      const card found{secret(got.value->substr(0, split)), got.value->substr(split)};
      cards_.emplace(peer, found);
      conclude(peer, found.address);
    } else if (got.server_lost) {
      conclude(peer, failure{errc::peer_failed, phrases::lost_with_launcher});
    } else {
      const std::chrono::nanoseconds waited = clock::now() - wanted->second.began;
      wanted->second.retry =
          events_.after(std::clamp<std::chrono::nanoseconds>(waited / 4, 1ms, 250ms),
                        [this, peer] { fetch(peer); });
    }
  }

  // A fetch from a rank that has exited may never be answered.
  void check_after(std::chrono::nanoseconds delay) {
    next_check_ = events_.after(delay, [this, delay] {
      give_up_on_lost_ranks(delay);
      next_check_.reset();
      if (!searches_.empty()) {
        survey();
        check_after(std::min(2 * delay, slowest_check));
      }
    });
  }

  void survey() {
    if (!std::exchange(surveying_, true)) {
      client_.survey([this, inbox = inbox_](std::vector<rank_state> states) {
        inbox->post([this, states = std::move(states)] { on_surveyed(states); });
      });
    }
  }

  void on_surveyed(const std::vector<rank_state>& states) {
    surveying_ = false;
    for (auto& [peer, each] : searches_) {
      each.state = states[peer];
    }
  }

  void give_up_on_lost_ranks(std::chrono::nanoseconds pause) {
    std::vector<std::pair<peer_id, std::string>> lost;
    for (auto& [peer, each] : searches_) {
      const bool overdue = each.unknown_for >= patience_;
      each.unknown_for = each.state == rank_state::running ? 0ns : each.unknown_for + pause;
      if (each.state == rank_state::ended) {
        lost.emplace_back(peer, "exited before it could be reached");
      } else if (overdue && each.state == rank_state::unknown) {
        lost.emplace_back(
            peer, "has exited, or has not joined the job " + within_start_timeout(patience_));
      }
    }
    for (auto& [peer, reason] : lost) {
      conclude(peer, failure{errc::peer_failed, std::move(reason)});
    }
  }

  void conclude(peer_id peer, entry found) {
    searches_.erase(peer);
    on_entry_(peer, std::move(found));
  }

  reactor& events_;
  std::chrono::nanoseconds patience_;
  pmix_client& client_ = pmix_client::get();
  /// A rank's n-th runtime meets the n-th of the others.
  std::string key_ = fmt::format("cofab.{}", client_.count_runtime());
  std::string secret_text_ = secret::generate();
  secret secret_{secret_text_};
  std::shared_ptr<pmix_inbox> inbox_ = std::make_shared<pmix_inbox>();
  std::function<void(peer_id, entry)> on_entry_;
  std::map<peer_id, card> cards_;
  std::map<peer_id, search> searches_;
  bool surveying_ = false;
  reactor::subscription watch_;
  reactor::subscription next_check_;
};

}  // namespace

std::unique_ptr<directory> join_through_pmix(reactor& events, const network_settings& settings) {
  return std::make_unique<pmix_directory>(events, start_timeout(settings));
}

}  // namespace cofab::fabric
