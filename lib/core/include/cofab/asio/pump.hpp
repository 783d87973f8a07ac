#pragma once

#include <cofab/detail/guest.hpp>
#include <cofab/detail/list.hpp>

#include <asio/any_io_executor.hpp>
#include <asio/posix/stream_descriptor.hpp>
#include <asio/post.hpp>
#include <asio/steady_timer.hpp>

#include <memory>
#include <optional>
#include <thread>

namespace cofab::detail {

/// A finished operation whose handler has yet to be called.
class asio_delivery : public list_link {
 public:
  virtual void dispatch_handler() = 0;

 protected:
  ~asio_delivery() = default;
};

/// While operations are outstanding, lends an Asio context's threads to a runtime that has none of
/// its own. It works in slices between the context's other handlers, and waits in the context's
/// reactor when there is nothing to do.
class asio_pump final : guest, public std::enable_shared_from_this<asio_pump> {
 public:
  asio_pump(const std::shared_ptr<executor>& host, const asio::any_io_executor& io)
      : host_(host), io_(asio::prefer(io, asio::execution::outstanding_work.untracked)) {}

  [[nodiscard]] bool serves(const std::shared_ptr<executor>& host) const noexcept {
    return !host_.owner_before(host) && !host.owner_before(host_);
  }

  [[nodiscard]] bool runs_on(const asio::any_io_executor& io) const noexcept { return io == io_; }

  [[nodiscard]] bool obsolete() const noexcept { return host_.expired(); }

  void on_started() noexcept {
    ++outstanding_;
    rouse();
  }

  /// Returns true if it finished inside a slice, which then calls the handler without a trip
  /// through Asio's queue.
  bool on_finished(asio_delivery& finished) noexcept {
    --outstanding_;
    if (working_thread_.load(std::memory_order_relaxed) != std::this_thread::get_id()) {
      return false;
    }
    deliveries_.push_back(finished);
    has_deliveries_.store(true, std::memory_order_relaxed);
    return true;
  }

  void rouse() noexcept override {
    if (!posted_.load() && !posted_.exchange(true)) {
      asio::post(io_, [self = shared_from_this()] { self->run_slice(); });
    }
  }

  /// The context will run no more handlers.
  void close() noexcept {
    posted_.store(true);
    stop_waiting();
    if (const auto host = host_.lock()) {
      retire(*host);
    }
  }

 private:
  enum class state : unsigned char { free, held, wanted_again };

  static constexpr int handlers_per_slice = 64;

  void run_slice() {
    posted_.store(false);
    const std::shared_ptr<executor> host = host_.lock();
    for (int count = 0; count < handlers_per_slice; ++count) {
      if (state_.exchange(state::wanted_again) != state::free) {
        return;
      }
      state_.store(state::held);
      asio_delivery* const next = work_until_delivery(host.get());
      // A handler may block or throw, so another slice stands ready for the context's other
      // threads.
      if (state_.exchange(state::free) == state::wanted_again || next != nullptr) {
        rouse();
      }
      if (next == nullptr) {
        return;
      }
      next->dispatch_handler();
    }
  }

  /// If it returns null, it has arranged for the next slice, should one be needed.
  asio_delivery* work_until_delivery(executor* host) {
    stop_waiting();
    advice next;
    if (deliveries_.empty() && host != nullptr && outstanding_.load() != 0) {
      has_deliveries_.store(false, std::memory_order_relaxed);
      working_thread_.store(std::this_thread::get_id(), std::memory_order_relaxed);
      next = work(*host, has_deliveries_);
      working_thread_.store({}, std::memory_order_relaxed);
    }
    if (!deliveries_.empty()) {
      return &deliveries_.pop_front();
    }
    if (host == nullptr) {
      return nullptr;
    }
    if (outstanding_.load() == 0) {
      retire(*host);
    } else if (next.within == next.within.zero()) {
      rouse();
    } else {
      start_waiting(next);
    }
    return nullptr;
  }

  void start_waiting(const advice& next) {
    const auto on_ready = [self = shared_from_this()](const asio::error_code& aborted) {
      if (!aborted) {
        self->rouse();
      }
    };
    if (next.descriptor >= 0) {
      readable_.emplace(io_, next.descriptor)
          .async_wait(asio::posix::descriptor_base::wait_read, on_ready);
    }
    if (next.within != next.within.max()) {
      timer_.emplace(io_, next.within).async_wait(on_ready);
    }
  }

  void stop_waiting() noexcept {
    if (readable_) {
      readable_->release();  // The descriptor is the runtime's.
      readable_.reset();
    }
    timer_.reset();
  }

  std::weak_ptr<executor> host_;
  asio::any_io_executor io_;
  std::atomic<bool> posted_ = false;
  std::atomic<state> state_ = state::free;
  std::atomic<std::size_t> outstanding_ = 0;
  std::atomic<std::thread::id> working_thread_;

  // Only the slice that holds `state_` touches these.
  std::atomic<bool> has_deliveries_ = false;
  list<asio_delivery> deliveries_;
  std::optional<asio::posix::stream_descriptor> readable_;
  std::optional<asio::steady_timer> timer_;
};

}  // namespace cofab::detail
