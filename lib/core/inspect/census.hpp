#pragma once

#include "sched/progress_clock.hpp"

#include <cofab/detail/message_op.hpp>
#include <cofab/report.hpp>

#include <map>
#include <string_view>
#include <tuple>

namespace cofab::detail {

source_line line_at(std::source_location where);

/// Collects what each layer knows into a `rank_state`, and folds what is alike as it goes.
class census {
 public:
  /// One operation that waits. Its ranks are those of the job.
  struct sighting {
    std::string_view name;
    std::source_location where;
    awaited cause;
    duration age;
    const comm_state* comm = nullptr;
    std::optional<int> peer{};
    bool any_source = false;
    std::optional<std::uint64_t> tag{};
    bool any_tag = false;
    std::size_t bytes = 0;
    std::optional<std::uint64_t> collective{};
    std::optional<duration> due{};
    std::vector<int> waits_for{};
  };

  census(rank_state& into, const progress_clock& clock) noexcept : state_(into), clock_(clock) {}

  [[nodiscard]] rank_state& state() const noexcept { return state_; }
  [[nodiscard]] duration age_of(std::uint32_t since) const noexcept { return clock_.age_of(since); }

  /// These come before anything that is on them.
  void add_communicator(std::shared_ptr<const comm_state> comm);

  /// Empty for one that is not known.
  [[nodiscard]] std::string name_of(const comm_state* comm) const;

  void add(const sighting& seen);

  /// A send, receive or probe, which is shown as its collective if it has one. `other` is the peer
  /// that it waits for, or `any_peer`.
  void add(const message_op& op, awaited cause, std::uint32_t other, duration age);

  void add_unclaimed(const match_key& key, std::size_t count, std::size_t size);

 private:
  /// Null if it is gone. The context is ours, or that of the member `owner`.
  [[nodiscard]] const comm_state* communicator_with(std::uint32_t context) const noexcept;
  [[nodiscard]] const comm_state* communicator_with(std::uint32_t context,
                                                    std::uint32_t owner) const noexcept;

  using likeness =
      std::tuple<std::string_view, std::uint32_t, std::string_view, awaited, const comm_state*,
                 std::optional<int>, bool, bool, std::optional<std::uint64_t>>;

  rank_state& state_;
  const progress_clock& clock_;
  std::map<std::uint32_t, std::shared_ptr<const comm_state>> communicators_;
  /// Indexes into the state's lists.
  std::map<likeness, std::size_t> operations_;
  std::map<std::pair<std::uint32_t, std::uint32_t>, std::size_t> unclaimed_;
};

}  // namespace cofab::detail
