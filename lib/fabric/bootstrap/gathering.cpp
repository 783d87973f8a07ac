#include "fabric/bootstrap/gathering.hpp"

#include "fabric/connect/whereabouts.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace cofab::fabric {
namespace {

class gathered_directory final : public directory {
 public:
  gathered_directory(reactor& events, std::shared_ptr<gathering> members,
                     const std::string& known_to_all)
      : events_(events), members_(std::move(members)) {
    const std::string host = fmt::format("{:016x}", host_identity());
    const std::vector<std::string> hosts =
        members_->next_round(host + (members_->rank() == 0 ? secret::generate() : ""));
    spans_hosts_ = std::ranges::any_of(
        hosts, [&](const std::string& each) { return !each.starts_with(host); });
    name_ = fmt::format("{:02x}", fmt::join(secret(hosts.front()).sign({}), ""));
    secret_ = secret(hosts.front() + known_to_all);
  }

  [[nodiscard]] peer_id rank() const noexcept override { return members_->rank(); }
  [[nodiscard]] peer_id size() const noexcept override { return members_->size(); }
  [[nodiscard]] std::string job_name() const override { return name_; }
  [[nodiscard]] const secret& job_secret() const noexcept override { return secret_; }
  [[nodiscard]] bool spans_hosts() const noexcept override { return spans_hosts_; }

  void publish(const std::string& address, std::function<void(peer_id, entry)> on_entry) override {
    addresses_ = members_->next_round(address);
    on_entry_ = std::move(on_entry);
  }

  void look_up(peer_id peer) noexcept override {
    asked_.push_back(peer);
    if (asked_.size() == 1) {
      timer_ = events_.after({}, [this] {
        for (const peer_id each : std::exchange(asked_, {})) {
          on_entry_(each, addresses_[each]);
        }
      });
    }
  }

  void withdraw() noexcept override { timer_.reset(); }

 private:
  reactor& events_;
  std::shared_ptr<gathering> members_;
  bool spans_hosts_ = true;
  std::string name_;
  secret secret_{""};
  std::vector<std::string> addresses_;
  std::vector<peer_id> asked_;
  std::function<void(peer_id, entry)> on_entry_;
  reactor::subscription timer_;
};

}  // namespace

gathering::gathering(peer_id rank, peer_id size, exchange all_gather)
    : rank_(rank), size_(size), all_gather_(std::move(all_gather)) {}

gathering::~gathering() {
  try {
    if (all_gather_) {
      all_gather_({});
    }
  } catch (...) {  // NOLINT(bugprone-empty-catch): this rank has an error of its own to report.
  }
}

std::vector<std::string> gathering::next_round(const std::string& mine) {
  // A round that fails is the last on every rank.
  exchange all_gather = std::exchange(all_gather_, nullptr);
  std::vector<std::string> all = all_gather(mine);
  if (const auto silent = std::ranges::find(all, ""); silent != all.end()) {
    const auto culprit = static_cast<int>(silent - all.begin());
    throw error(errc::peer_failed, fmt::format("joining the job: rank {} could not start", culprit),
                culprit);
  }
  if (--rounds_left_ > 0) {
    all_gather_ = std::move(all_gather);
  }
  return all;
}

std::unique_ptr<directory> join_gathering(reactor& events, std::shared_ptr<gathering> members,
                                          const std::string& known_to_all) {
  return std::make_unique<gathered_directory>(events, std::move(members), known_to_all);
}

}  // namespace cofab::fabric
