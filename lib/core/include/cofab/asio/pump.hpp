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
    if (state_.exchange(state::roused) == state::waiting) {
      post_slice();
    }
  }

  /// The context will run no more handlers.
  void close() noexcept {
    state_.store(state::roused);
    stop_waiting();
    if (const auto host = host_.lock()) {
      retire(*host);
    }
  }

 private:
  enum class state : unsigned char { waiting, in_slice, roused };

  static constexpr int rounds_per_slice = 64;

  void post_slice() noexcept {
    asio::post(io_, [self = shared_from_this()] { self->run_slice(); });
  }

  void run_slice() {
    state_.store(state::in_slice);
    stop_waiting();
    const std::shared_ptr<executor> host = host_.lock();
    std::optional<advice> next;
    try {
      next = work_and_deliver(host.get());
    } catch (...) {
      post_slice();  // A handler threw, and the program may well call `run` again.
      throw;
    }
    if (next && next->within == next->within.zero()) {
      post_slice();
      return;
    }
    if (next) {
      start_waiting(*next);
    } else if (host) {
      retire(*host);
    }
    if (state expected = state::in_slice;
        !state_.compare_exchange_strong(expected, state::waiting)) {
      post_slice();
    }
  }

  /// Returns nothing once no operation is outstanding.
  std::optional<advice> work_and_deliver(executor* host) {
    for (int round = 0; round < rounds_per_slice; ++round) {
      while (!deliveries_.empty()) {
        deliveries_.pop_front().dispatch_handler();
      }
      if (host == nullptr || outstanding_.load() == 0) {
        return std::nullopt;
      }
      has_deliveries_.store(false, std::memory_order_relaxed);
      working_thread_.store(std::this_thread::get_id(), std::memory_order_relaxed);
      const advice next = work(*host, has_deliveries_);
      working_thread_.store({}, std::memory_order_relaxed);
      if (deliveries_.empty()) {
        return next;
      }
    }
    return advice{};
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
  std::atomic<state> state_ = state::waiting;
  std::atomic<std::size_t> outstanding_ = 0;
  std::atomic<std::thread::id> working_thread_;

  // Only the one slice that runs at a time touches these.
  std::atomic<bool> has_deliveries_ = false;
  list<asio_delivery> deliveries_;
  std::optional<asio::posix::stream_descriptor> readable_;
  std::optional<asio::steady_timer> timer_;
};

}  // namespace cofab::detail
