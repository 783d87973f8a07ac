#pragma once

#include <cofab/asio/pump.hpp>
#include <cofab/detail/blocking_call.hpp>
#include <cofab/sleep.hpp>

#include <asio/execution_context.hpp>
#include <asio/system_executor.hpp>

#include <mutex>
#include <vector>

namespace cofab::detail {

template <class Executor>
concept is_io_executor = asio::execution::is_executor<Executor>::value &&
                         std::is_constructible_v<asio::any_io_executor, Executor>;

/// An executor of a handler or an I/O object if it can carry timers and descriptors, and otherwise
/// Asio's system threads.
template <class Executor>
asio::any_io_executor io_executor_for(const Executor& preferred) {
  if constexpr (is_io_executor<Executor>) {
    return preferred;
  } else {
    return asio::system_executor();
  }
}

/// A cofab operation that Asio code waits for. The service owns it until its handler is called.
class inward_crossing : public list_link {
 public:
  virtual ~inward_crossing() = default;
  virtual void request_end() noexcept = 0;

  std::shared_ptr<executor> host;
  /// Guarded by the service's lock.
  bool finished = false;
};

/// An Asio operation that a task waits for.
class outward_crossing : public list_link, public std::enable_shared_from_this<outward_crossing> {
 public:
  virtual ~outward_crossing() = default;

  /// Its handler will never be called.
  virtual void abandon() noexcept = 0;
};

/// What cofab keeps in each Asio context. When that is destroyed, this ends all that still crosses
/// the bridge, while the sockets and buffers involved are alive.
class bridge_service final : public asio::execution_context::service {
 public:
  static inline asio::execution_context::id id;

  explicit bridge_service(asio::execution_context& context) : service(context) {}

  static bridge_service& of(const asio::any_io_executor& io) {
    return asio::use_service<bridge_service>(asio::query(io, asio::execution::context));
  }

  /// Returns the pump that will drive it, if its runtime needs one.
  asio_pump* add(inward_crossing& started, const asio::any_io_executor& io) {
    const std::lock_guard lock(mutex_);
    asio_pump* const pump = guest::is_needed(*started.host) ? &pump_for(started.host, io) : nullptr;
    inward_.push_back(started);
    return pump;
  }

  /// Returns false if the context is being destroyed.
  bool add(outward_crossing& started) {
    const std::lock_guard lock(mutex_);
    outward_.push_back(started);
    return !closing_;
  }

  void remove(list_link& crossing) noexcept {
    const std::lock_guard lock(mutex_);
    unlink(crossing);
  }

  /// Calls `post_handler` unless the context is being destroyed, which meanwhile it cannot be.
  template <class Post>
  void finish(inward_crossing& crossing, Post post_handler) noexcept {
    const std::lock_guard lock(mutex_);
    crossing.finished = true;
    if (!closing_) {
      post_handler();
    }
  }

 private:
  asio_pump& pump_for(const std::shared_ptr<executor>& host, const asio::any_io_executor& io) {
    for (const auto& pump : pumps_) {
      if (pump->serves(host)) {
        return *pump;
      }
    }
    std::erase_if(pumps_, [](const auto& pump) { return pump->obsolete(); });
    return *pumps_.emplace_back(std::make_shared<asio_pump>(host, io));
  }

  void shutdown() override {
    std::unique_lock lock(mutex_);
    closing_ = true;
    std::vector<std::shared_ptr<outward_crossing>> orphans;
    for (auto& each : outward_) {
      orphans.push_back(each.shared_from_this());
    }
    lock.unlock();

    for (const auto& pump : pumps_) {
      pump->close();
    }
    for (auto& each : inward_) {
      each.request_end();
    }
    for (const auto& orphan : orphans) {
      orphan->abandon();
    }
    while (!inward_.empty()) {
      inward_crossing& next = inward_.pop_front();
      while (!has_finished(next)) {
        auto pause = sleep_for(std::chrono::microseconds(50));
        block_on(*next.host, pause);
      }
      delete &next;
    }
    pumps_.clear();
  }

  bool has_finished(const inward_crossing& crossing) {
    const std::lock_guard lock(mutex_);
    return crossing.finished;
  }

  std::mutex mutex_;
  bool closing_ = false;
  list<inward_crossing> inward_;
  list<outward_crossing> outward_;
  std::vector<std::shared_ptr<asio_pump>> pumps_;
};

}  // namespace cofab::detail
