#pragma once

#include <cofab/asio/bridge_service.hpp>
#include <cofab/detail/background.hpp>
#include <cofab/result.hpp>
#include <cofab/runtime.hpp>

#include <asio/associated_cancellation_slot.hpp>
#include <asio/associated_executor.hpp>
#include <asio/async_result.hpp>
#include <asio/dispatch.hpp>
#include <asio/executor_work_guard.hpp>

namespace cofab {
namespace detail {

template <class T>
struct asio_signature {
  static_assert(std::is_default_constructible_v<T>,
                "Asio passes a result beside the exception, so it must be default-constructible");
  using type = void(std::exception_ptr, T);
};

template <>
struct asio_signature<void> {
  using type = void(std::exception_ptr);
};

/// Whether an operation that reports cancellation has had no effect at all.
template <class Op>
concept cancels_totally = std::derived_from<std::remove_cvref_t<Op>, message_op> ||
                          std::same_as<std::remove_cvref_t<Op>, sleep_op>;

template <class Op, class Handler>
class async_op final : background, inward_crossing, asio_delivery, public block_allocated {
 public:
  static void initiate(runtime& rt, Op&& op, Handler handler) {
    std::unique_ptr<async_op> self(new async_op(rt, std::forward<Op>(op), std::move(handler)));
    const asio::any_io_executor io = io_executor_for(asio::get_associated_executor(self->handler_));
    self->service_ = &bridge_service::of(io);
    self->connect_cancellation();
    self->pump_ = self->service_->add(*self, io);
    if (self->pump_ != nullptr) {
      self->on_pump_executor_ =
          is_io_executor<decltype(self->work_.get_executor())> && self->pump_->runs_on(io);
      self->pump_->on_started();
    }
    self.release()->launch();
  }

 private:
  using value_type = result_of<Op>;

  async_op(runtime& rt, Op&& op, Handler handler)
      : background(rt.executor()),
        handler_(std::move(handler)),
        work_(asio::get_associated_executor(handler_, asio::system_executor())),
        op_(std::forward<Op>(op)) {
    host = rt.share_executor();
    start_alone();
  }

  void connect_cancellation() {
    if (auto slot = asio::get_associated_cancellation_slot(handler_); slot.is_connected()) {
      slot.assign([this](asio::cancellation_type type) {
        if (cancels_totally<Op> ? !!type : !!(type & asio::cancellation_type::terminal)) {
          request_cancellation();
        }
      });
    }
  }

  std::size_t start_children(worker& here) noexcept override {
    return start_child(op_, here, here.must_fork());
  }
  void cancel_children(worker& here) noexcept override { op_.cancel(here); }
  void request_end() noexcept override { request_cancellation(); }

  void on_finished(worker&) noexcept override {
    if (pump_ != nullptr && pump_->on_finished(*this)) {
      finished = true;
      return;
    }
    service_->finish(*this, [this] {
      if (pump_ != nullptr) {
        pump_->rouse();
      }
      asio::post(work_.get_executor(), [this] { call_handler(); });
    });
  }

  void dispatch_handler() override {
    if (on_pump_executor_) {
      call_handler();
    } else {
      asio::dispatch(work_.get_executor(), [this] { call_handler(); });
    }
  }

  void call_handler() {
    service_->remove(static_cast<inward_crossing&>(*this));
    std::unique_ptr<async_op> self(this);
    asio::get_associated_cancellation_slot(handler_).clear();
    result<value_type> outcome = take_result(op_);
    Handler handler = std::move(handler_);
    const auto work = std::move(work_);
    self.reset();
    if constexpr (std::is_void_v<value_type>) {
      std::move(handler)(outcome.exception());
    } else {
      std::move(handler)(outcome.exception(), outcome ? std::move(*outcome) : value_type());
    }
  }

  // The operation may borrow from a coroutine that the handler owns, so it is destroyed first.
  Handler handler_;
  asio::executor_work_guard<asio::associated_executor_t<Handler, asio::system_executor>> work_;
  Op op_;
  bridge_service* service_ = nullptr;
  asio_pump* pump_ = nullptr;
  bool on_pump_executor_ = false;
};

template <class Op>
class async_initiation {
 public:
  template <class Awaitable>
  async_initiation(runtime& rt, Awaitable&& awaitable)
      : runtime_(&rt), op_(std::forward<Awaitable>(awaitable)) {}

  template <class Handler>
  void operator()(Handler&& handler) {
    async_op<Op, std::decay_t<Handler>>::initiate(*runtime_, std::forward<Op>(op_),
                                                  std::forward<Handler>(handler));
  }

 private:
  runtime* runtime_;
  Op op_;
};

}  // namespace detail

/// Any cofab operation or task as an Asio asynchronous operation. A temporary is moved in, and a
/// named one is borrowed until completion.
///
/// The completion signature is `void(std::exception_ptr, T)`, without `T` for `void`. The handler
/// runs once, on its own executor, and never inside this call. With one worker, the threads that
/// run the handler's context drive the runtime meanwhile.
///
/// Terminal cancellation cancels it; sends, receives and sleeps accept the other types too. If the
/// handler's context is destroyed first, it is cancelled and the handler is not called.
template <detail::awaitable Awaitable, class Token>
auto async(runtime& rt, Awaitable&& awaitable, Token token) {
  using op = detail::operand<Awaitable>;
  using signature = typename detail::asio_signature<detail::result_of<op>>::type;
  return asio::async_initiate<Token, signature>(
      detail::async_initiation<op>(rt, std::forward<Awaitable>(awaitable)), token);
}

}  // namespace cofab
