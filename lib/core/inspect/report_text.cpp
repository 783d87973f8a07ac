#include "core/inspect/wording.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <utility>

namespace cofab {
namespace detail {
namespace {

using std::chrono::nanoseconds;
using wording::amount;
using wording::place;
using wording::printable;

constexpr std::size_t most_lines_per_rank = 24;
constexpr std::size_t most_findings_of_a_kind = 8;

/// A line, with its time kept apart so that ranks can be compared without it.
struct timed_line {
  std::string text;
  std::optional<nanoseconds> time{};
};

/// One rank's state in words. With `relative`, its peers are named by their distance from it.
class portrait {
 public:
  portrait(const rank_state& state, int job_size, bool relative)
      : rank_(state.rank), job_size_(job_size), relative_(relative) {
    const bool idle = state.doing <= activity::expecting && state.answered;
    lines.push_back({std::string(state.leaving ? "waiting to leave" : wording::doing(state.doing)),
                     idle ? std::optional(state.quiet) : std::nullopt});
    for (const pending_operation& each : state.operations) {
      lines.push_back({at(each.where) + describe(each), each.age});
    }
    for (const open_epoch& each : state.epochs) {
      lines.push_back({at(each.where) + describe(each), each.age});
    }
    for (const lock_queue& each : state.locks) {
      if (each.target == state.rank) {
        lines.push_back({describe(each)});
      }
    }
    for (const unclaimed_message& each : state.unclaimed) {
      lines.push_back({describe(each)});
    }
  }

  [[nodiscard]] std::string without_times() const {
    std::string all;
    for (const timed_line& each : lines) {
      all += each.text + '\n';
    }
    return all;
  }

  /// The first is the heading.
  std::vector<timed_line> lines;

 private:
  static std::string at(const source_line& where) {
    return where.line != 0 ? place(where) + ": " : "";
  }

  static std::string size_note(std::size_t size) {
    return size != 0 ? fmt::format(" ({})", amount(size, "byte")) : "";
  }

  [[nodiscard]] std::string name(int rank) const {
    if (!relative_ || rank >= job_size_) {
      return wording::rank(rank, job_size_);
    }
    const int ahead = (rank - rank_ + job_size_) % job_size_;
    return ahead == 0
               ? "rank r"
               : fmt::format("rank r{:+}", ahead * 2 <= job_size_ ? ahead : ahead - job_size_);
  }

  [[nodiscard]] std::string names(std::vector<int> ranks) const {
    constexpr std::size_t most_neighbours = 8;
    if (!relative_ || ranks.empty() || ranks.size() > most_neighbours) {
      std::ranges::sort(ranks);
      return wording::ranks(ranks, job_size_);
    }
    std::set<std::string> each;
    for (const int rank : ranks) {
      each.insert(name(rank));
    }
    return fmt::to_string(fmt::join(each, ", "));
  }

  [[nodiscard]] std::string describe(const pending_operation& op) const {
    std::string text = printable(op.name);
    if (op.count > 1) {
      text.insert(0, fmt::format("{} times ", op.count));
    }
    if (op.cause >= awaited::timer) {
      return text;
    }
    const bool tagged = op.any_tag || !op.tags.empty();
    if (op.peer || op.any_source) {
      const bool receives = op.name.ends_with("recv") || op.name.ends_with("probe") ||
                            op.name == "wait_notify" || op.name == "get";
      text += fmt::format(" {} {}",
                          receives                    ? "from"
                          : op.cause == awaited::lock ? "of"
                                                      : "to",
                          op.peer ? name(*op.peer) : "any rank");
    }
    text += tagged ? " with " + (op.any_tag ? "any tag" : wording::tags(op.tags)) : "";
    text += op.communicator.empty() && !tagged ? "" : wording::on(op.communicator);
    text += op.collective ? fmt::format(" (collective {})", *op.collective) : "";
    text += size_note(op.bytes);
    return text + describe_cause(op);
  }

  [[nodiscard]] std::string describe_cause(const pending_operation& op) const {
    static constexpr std::array phrases{"",
                                        ", waiting for a receive",
                                        ", waiting to connect",
                                        ", waiting for the peer to make room",
                                        ", moving data",
                                        ", waiting",
                                        ", waiting for a post",
                                        ", waiting for a complete",
                                        ", waiting"};
    std::string text = phrases[static_cast<std::size_t>(op.cause)];
    const bool is_plain = op.peer && op.waits_for == std::vector{*op.peer};
    if (op.cause != awaited::message && !op.waits_for.empty() &&
        (!is_plain || op.cause == awaited::lock)) {
      const bool of_signal = op.cause == awaited::post || op.cause == awaited::completion;
      const bool of_ranks = op.cause == awaited::collective || op.cause == awaited::lock;
      text += (of_signal ? " from " : of_ranks ? " for " : " with ") + names(op.waits_for);
    }
    return text;
  }

  [[nodiscard]] std::string describe(const open_epoch& epoch) const {
    std::string text = fmt::format("{} epoch{}", printable(epoch.kind), wording::on(epoch.window));
    if (epoch.kind != "fence" && epoch.kind != "lock_all") {
      text += " for " + names(epoch.members);
    }
    if (!epoch.missing.empty()) {
      const char* const lack = epoch.kind == "access"     ? "no post from"
                               : epoch.kind == "exposure" ? "no complete from"
                                                          : "not yet granted by";
      text += fmt::format(", {} {}", lack, names(epoch.missing));
    }
    return text;
  }

  [[nodiscard]] std::string describe(const lock_queue& queue) const {
    std::vector<int> holders;
    std::vector<int> waiters;
    for (const lock_claim& each : queue.claims) {
      (each.held ? holders : waiters).push_back(each.rank);
    }
    const bool exclusive = std::ranges::any_of(
        queue.claims, [](const lock_claim& each) { return each.held && each.exclusive; });
    return fmt::format("its lock{} is {} by {}{}", wording::on(queue.window),
                       exclusive || holders.empty() ? "held" : "shared", names(holders),
                       waiters.empty() ? "" : ", and wanted by " + names(waiters));
  }

  [[nodiscard]] std::string describe(const unclaimed_message& waiting) const {
    const bool notifies = !waiting.for_collective && waiting.communicator.starts_with("window");
    return fmt::format("unclaimed: {} from {} {} {}{}{}",
                       amount(waiting.count, notifies ? "notification" : "message"),
                       name(waiting.source), waiting.for_collective ? "for" : "with",
                       wording::tags(waiting.tags, waiting.for_collective ? "collective" : "tag"),
                       wording::on(waiting.communicator), size_note(waiting.bytes));
  }

  int rank_;
  int job_size_;
  bool relative_;
};

/// Ranks in the same state. Its times are the least among them.
struct fold {
  std::vector<int> ranks;
  std::vector<timed_line> lines;
  bool relative;
};

std::vector<fold> fold_alike(const job_report& report, const std::vector<int>& ranks,
                             bool relative) {
  std::vector<fold> folds;
  std::map<std::string, std::size_t> known;
  for (const int rank : ranks) {
    portrait one(report.ranks[static_cast<std::size_t>(rank)],
                 static_cast<int>(report.ranks.size()), relative);
    const auto [entry, is_new] = known.try_emplace(one.without_times(), folds.size());
    if (is_new) {
      folds.push_back({{rank}, std::move(one.lines), relative});
      continue;
    }
    fold& same = folds[entry->second];
    same.ranks.push_back(rank);
    for (std::size_t line = 0; line < one.lines.size(); ++line) {
      same.lines[line].time = std::min(same.lines[line].time, one.lines[line].time);
    }
  }
  return folds;
}

/// First those that wait for the same ranks, and then those that wait for their own neighbours.
std::vector<fold> fold_ranks(const job_report& report, bool with_absent) {
  std::vector<int> left;
  for (std::size_t rank = 0; rank < report.ranks.size(); ++rank) {
    if (with_absent || report.ranks[rank].doing != activity::absent) {
      left.push_back(static_cast<int>(rank));
    }
  }
  std::vector<fold> folds;
  for (const auto& [relative, least] : {std::pair(false, 2U), {true, 3U}, {false, 1U}}) {
    for (fold& each : fold_alike(report, std::exchange(left, {}), relative)) {
      if (each.ranks.size() >= least) {
        folds.push_back(std::move(each));
      } else {
        left.insert(left.end(), each.ranks.begin(), each.ranks.end());
      }
    }
    std::ranges::sort(left);
  }
  std::ranges::sort(folds, {}, [](const fold& each) { return each.ranks.front(); });
  return folds;
}

std::string render(const fold& alike, const job_report& report) {
  const int process = report.ranks[static_cast<std::size_t>(alike.ranks.front())].process;
  const timed_line& heading = alike.lines.front();
  std::string text = fmt::format(
      "{}{}: {}{}\n", wording::ranks(alike.ranks, static_cast<int>(report.ranks.size())),
      alike.relative                            ? " (each as r)"
      : alike.ranks.size() == 1 && process != 0 ? fmt::format(" (process {})", process)
                                                : "",
      heading.text, heading.time ? " for " + wording::time(*heading.time) : "");
  const std::span rest = std::span(alike.lines).subspan(1);
  for (const timed_line& each : rest.first(std::min(rest.size(), most_lines_per_rank))) {
    text += fmt::format("  {}{}\n", each.text,
                        each.time ? fmt::format(" [{}]", wording::time(*each.time)) : "");
  }
  if (rest.size() > most_lines_per_rank) {
    text += fmt::format("  and {} more\n", rest.size() - most_lines_per_rank);
  }
  return text;
}

/// Says where the communicators and windows that `text` mentions come from.
std::string legend(const job_report& report, const std::string& text) {
  std::map<std::string_view, const communicator_state*> all;
  for (const rank_state& state : report.ranks) {
    for (const communicator_state& each : state.communicators) {
      all.try_emplace(each.name, &each);
    }
  }
  std::string lines;
  for (const auto& entry : all) {
    const communicator_state* const comm = entry.second;
    const bool mentioned = std::ranges::any_of(std::string_view(" ,\n"), [&](char end) {
      return text.find(" on " + comm->name + end) != std::string::npos;
    });
    if (mentioned && !comm->members.empty()) {
      std::vector<int> members = comm->members;
      std::ranges::sort(members);
      lines += fmt::format("{} of {} was made at {}\n", printable(comm->name),
                           wording::ranks(members, static_cast<int>(report.ranks.size())),
                           place(comm->made_at));
    }
  }
  return lines;
}

std::string render(const std::vector<finding>& findings) {
  std::string text;
  std::map<finding::sort, std::size_t> seen;
  std::size_t left_out = 0;
  for (const finding& each : findings) {
    if (++seen[each.kind] <= most_findings_of_a_kind) {
      text += fmt::format("  - {}\n", each.text);
    } else {
      ++left_out;
    }
  }
  return left_out != 0 ? fmt::format("{}  and {} more\n", text, left_out) : text;
}

}  // namespace

std::string wording::report(const job_report& whole, bool with_absent) {
  std::string text;
  for (const fold& each : fold_ranks(whole, with_absent)) {
    text += render(each, whole);
  }
  text += legend(whole, text);
  if (!whole.findings.empty()) {
    text += "findings:\n" + render(whole.findings);
  }
  return text;
}

}  // namespace detail

std::string to_string(const job_report& report) { return detail::wording::report(report, true); }

}  // namespace cofab
