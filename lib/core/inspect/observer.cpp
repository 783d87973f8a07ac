#include "core/inspect/observer.hpp"

#include "core/inspect/answering.hpp"
#include "core/inspect/inquiry.hpp"
#include "core/inspect/json.hpp"
#include "core/inspect/snapshot.hpp"
#include "core/inspect/trace_file.hpp"
#include "core/inspect/wording.hpp"
#include "core/settings.hpp"
#include "fabric/secret.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <ctime>
#include <filesystem>
#include <set>
#include <utility>

namespace cofab::detail {
namespace {

using namespace std::chrono_literals;

using thread_ids = std::set<std::string>;

/// The threads of the process that are not in `known`, or nothing if the system does not tell.
std::optional<thread_ids> threads_besides(const thread_ids& known) try {
  thread_ids found;
  for (const auto& each : std::filesystem::directory_iterator("/proc/self/task")) {
    if (std::string id = each.path().filename(); !known.contains(id)) {
      found.insert(std::move(id));
    }
  }
  return found;
} catch (const std::filesystem::filesystem_error&) {
  return std::nullopt;
}

/// Notices that some thread computes while the workers are idle.
class processor_meter {
 public:
  void restart(duration now) noexcept {
    started_ = now;
    used_before_ = used();
  }

  /// Polling a provider that has no wait descriptor takes about 1%.
  [[nodiscard]] bool shows_work(duration now) const noexcept {
    return used() - used_before_ > 1ms + (now - started_) / 32;
  }

 private:
  static duration used() noexcept {
    timespec time{};
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
    return std::chrono::seconds(time.tv_sec) + duration(time.tv_nsec);
  }

  duration started_{};
  duration used_before_{};
};

class observer final : public watcher {
 public:
  observer(runtime_parts& parts, fabric::reactor& events, std::uint64_t job, const options& valid,
           thread_ids network_threads)
      : parts_(parts),
        rank_(parts.world.rank()),
        size_(parts.world.size()),
        events_(events),
        job_(job),
        network_threads_(std::move(network_threads)),
        hang_timeout_(std::min(valid.hang_timeout, std::optional(century))) {
    if (!valid.trace.empty()) {
      trace_.emplace(valid, job, rank_, parts.messaging);
    }
  }

  /// Call this inside the engine.
  void start(bool answers) {
    if (answers) {
      answering_.emplace(events_, endpoint::make(job_, size_, rank_), [this] { return answer(); });
    }
    if (hang_timeout_) {
      check_in(*hang_timeout_);
    }
  }

  [[nodiscard]] tracer* timeline() noexcept { return trace_ ? &*trace_ : nullptr; }
  [[nodiscard]] std::uint64_t job() const noexcept override { return job_; }

  void on_idle() noexcept override {
    const duration progress = parts_.messaging.last_progress();
    if (std::exchange(metered_after_, progress) != progress) {
      meter_.restart(parts_.messaging.now());
    }
  }

 private:
  std::string answer() {
    rank_state state = look();
    allow_for_threads(state);
    std::string text = encode_answer(state);
    meter_.restart(parts_.messaging.now());
    return text;
  }

  /// The snapshot, with what only a real process has: other threads.
  rank_state look() {
    const duration now = parts_.messaging.now();
    const bool has_worked = meter_.shows_work(now);
    rank_state state = snapshot_inside(parts_);
    state.process = getpid();
    if (state.doing == activity::running) {
      // Another worker may have been in one task all this time.
      state.doing = state.quiet < settling_time ? activity::running : activity::computing;
      return state;
    }
    const executor::overview workers = parts_.scheduler.look_around(parts_.messaging.occupant());
    if (workers.callers == 0 && !workers.serves_loop) {
      state.doing = activity::computing;
    } else if (state.quiet < settling_time) {
      state.doing = activity::running;
    } else if (has_worked && has_other_threads()) {
      state.doing = activity::computing;
      last_computed_ = now;
    }
    state.quiet = std::clamp(now - last_computed_, duration(), state.quiet);
    return state;
  }

  /// Whether the program has a thread that is neither a worker nor in `block_on`.
  [[nodiscard]] bool has_other_threads() const {
    const executor::overview workers = parts_.scheduler.look_around(parts_.messaging.occupant());
    const std::optional<thread_ids> threads = threads_besides(network_threads_);
    return !threads || threads->size() > workers.threads + workers.callers;
  }

  /// Even an idle thread may yet set an event, release a mutex or use a channel.
  void allow_for_threads(rank_state& state) const {
    if (state.doing == activity::waiting &&
        std::ranges::find(state.operations, awaited::task, &pending_operation::cause) !=
            state.operations.end() &&
        has_other_threads()) {
      state.doing = activity::expecting;
    }
  }

  void check_in(duration delay) {
    alarm_ = events_.after(std::max<duration>(delay, settling_time), [this] { check_for_hang(); });
  }

  void check_for_hang() {
    const duration progress = parts_.messaging.last_progress();
    const duration quiet = parts_.messaging.now() - progress;
    if (quiet >= *hang_timeout_ && reported_after_ != progress) {
      rank_state state = look();
      if (state.doing == activity::waiting && state.quiet >= *hang_timeout_) {
        reported_after_ = progress;
        // A report ends nothing, so what a thread might do is no reason to hold it back.
        allow_for_threads(state);
        print(std::move(state));
      }
      meter_.restart(parts_.messaging.now());
    }
    check_in(quiet < *hang_timeout_ ? *hang_timeout_ - quiet : *hang_timeout_);
  }

  void print(rank_state state) const {
    const std::string text = fmt::format(
        "cofab: rank {} has made no progress for {}\n{}", rank_, wording::time(*hang_timeout_),
        wording::report(make_report({std::move(state)}, size_), false));
    std::fwrite(text.data(), 1, text.size(), stderr);
  }

  /// Its `world` is destroyed while workers may still answer.
  runtime_parts& parts_;
  int rank_;
  int size_;
  fabric::reactor& events_;
  std::uint64_t job_;
  /// Those that PMIx and the providers started while the rank joined.
  thread_ids network_threads_;
  std::optional<duration> hang_timeout_;

  std::optional<trace_file> trace_;
  std::optional<answering_service> answering_;
  fabric::reactor::subscription alarm_;

  processor_meter meter_;
  duration last_computed_{};
  // These two are values of `last_progress`.
  duration metered_after_{};
  std::optional<duration> reported_after_;
};

}  // namespace

std::shared_ptr<runtime_parts> join_observed(const options& valid,
                                             const fabric::directory_maker& make) {
  const std::optional<thread_ids> earlier = threads_besides({});
  auto network = fabric::join_job(network_settings_of(valid), make);
  const std::optional<thread_ids> added = earlier ? threads_besides(*earlier) : std::nullopt;
  fabric::reactor& events = network->events();
  const std::optional<std::string> name = network->job_name();
  const std::uint64_t job = name ? job_number(*name) : fabric::random_value<std::uint64_t>();
  auto parts = runtime_parts::make(std::move(network), valid);

  auto made = std::make_unique<observer>(*parts, events, job, valid, added.value_or(thread_ids()));
  // Nobody has that role yet. Taking it the usual way would poll before the program means to.
  parts->messaging.while_inside(parts->scheduler.first_worker(), [&] {
    made->start(valid.inspect);
    tracer* const timeline = made->timeline();
    parts->messaging.install(std::move(made), timeline);
  });
  return parts;
}

}  // namespace cofab::detail
