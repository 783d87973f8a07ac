#pragma once

#include <cofab/comm.hpp>
#include <cofab/detail/blocking_call.hpp>
#include <cofab/options.hpp>
#include <cofab/registered_buffer.hpp>

#include <cstddef>
#include <functional>
#include <span>

namespace cofab {

class runtime;

namespace detail {

struct runtime_parts;

using application = std::function<int(runtime&)>;

int run_application(const options* settings, const application& app) noexcept;

}  // namespace detail

/// Processes that can reach each other already, through MPI (see <cofab/mpi.hpp>) or the like.
class process_group {
 public:
  /// Blocks until `all` holds each member's `mine`, in order of rank. All give the same size.
  /// The job's secret travels this way.
  using all_gather = std::function<void(std::span<const std::byte> mine, std::span<std::byte> all)>;

  /// Throws `invalid_argument` unless 0 <= `rank` < `size` and `exchange` is a function.
  process_group(int rank, int size, all_gather exchange);

 private:
  friend class runtime;

  int rank_;
  int size_;
  all_gather exchange_;
};

/// This process's membership of a job. Constructing it joins the job; destroying it leaves, once
/// all that was sent is safe with its receivers.
class runtime {
 public:
  /// Throws if a setting is bad, the provider is missing, or the job cannot be joined.
  explicit runtime(const options& settings = {});

  /// Makes a job of `members`, whatever launched them. Each of them calls this, and if it throws on
  /// one, it throws on all. The group is not used afterwards. A process may be in several such
  /// jobs.
  explicit runtime(const process_group& members);

  /// The same, but an error in building `settings`, from a bad variable say, comes before this call
  /// and so reaches no other member.
  explicit runtime(const process_group& members, const options& settings);

  ~runtime();
  runtime(const runtime&) = delete;
  runtime& operator=(const runtime&) = delete;

  /// All ranks of the job.
  [[nodiscard]] comm world() const noexcept;

  /// Runs `awaitable`, and returns its result or throws its failure. Any number of plain threads
  /// may call this at once. Inside a task it throws `invalid_argument`.
  template <detail::awaitable Awaitable>
  auto block_on(Awaitable&& awaitable) {
    detail::operand<Awaitable&&> op(std::forward<Awaitable>(awaitable));
    return detail::block_on(executor(), op);
  }

  // For the library's use.
  [[nodiscard]] detail::executor& executor() const noexcept;
  [[nodiscard]] std::shared_ptr<detail::executor> share_executor() const noexcept;

 private:
  friend int detail::run_application(const options*, const detail::application&) noexcept;

  /// Without `settings`, it takes them from the environment.
  void join_group(const process_group& members, const options* settings);

  std::shared_ptr<detail::runtime_parts> parts_;
};

/// What has become of `options.rnr` in the runtime of `group`: on libfabric once a link needs it,
/// and otherwise on shared memory. Any thread may ask. Throws `invalid_argument` without a runtime.
[[nodiscard]] rnr_policy rnr_in_force(const comm& group);

namespace detail {

template <class App>
int run(App& app, const options* settings) noexcept {
  return run_application(settings, [&app](runtime& job) {
    if constexpr (std::is_void_v<result_of<std::invoke_result_t<App&, comm>>>) {
      job.block_on(app(job.world()));
      return 0;
    } else {
      return static_cast<int>(job.block_on(app(job.world())));
    }
  });
}

template <class App>
concept application_function = std::same_as<std::invoke_result_t<App&, comm>, task<int>> ||
                               std::same_as<std::invoke_result_t<App&, comm>, task<>>;

}  // namespace detail

/// Joins the job, runs `app(world)`, leaves, and returns the exit status: what `app` returned, or 0
/// for a `task<>`. An exception is printed with the rank, and gives 1.
template <detail::application_function App>
int run(App&& app) noexcept {
  return detail::run(app, nullptr);
}

template <detail::application_function App>
int run(App&& app, const options& settings) noexcept {
  return detail::run(app, &settings);
}

}  // namespace cofab
