#pragma once

#include <cofab/asio/bridge_service.hpp>
#include <cofab/detail/foreign.hpp>
#include <cofab/error.hpp>

#include <asio/async_result.hpp>
#include <asio/cancellation_signal.hpp>
#include <asio/dispatch.hpp>
#include <asio/error.hpp>
#include <asio/strand.hpp>

#include <tuple>

namespace cofab {

struct use_task_t {};

/// A completion token that makes an Asio operation awaitable in a `task`. Some thread must be
/// running the operation's context. The task resumes on a cofab worker.
///
/// A leading error code or exception is thrown, and the rest is the result: nothing, a value or a
/// tuple. Cancelling the task emits cancellation to the operation and waits for its handler, so
/// its buffers are free afterwards. Destroying the context gives `errc::cancelled`.
inline constexpr use_task_t use_task;

namespace detail {

/// Splits a completion's arguments into its failure and its values.
template <class... Values>
struct asio_results {
  using values = std::tuple<Values...>;
  static std::pair<std::exception_ptr, values> split(Values... all) {
    return {nullptr, values(std::move(all)...)};
  }
};

template <class... Values>
struct asio_results<std::exception_ptr, Values...> {
  using values = std::tuple<Values...>;
  static std::pair<std::exception_ptr, values> split(std::exception_ptr failure, Values... rest) {
    return {std::move(failure), values(std::move(rest)...)};
  }
};

template <class... Values>
struct asio_results<asio::error_code, Values...> {
  static auto split(const asio::error_code& code, Values... rest) {
    return asio_results<std::exception_ptr, Values...>::split(
        code ? std::make_exception_ptr(std::system_error(code)) : nullptr, std::move(rest)...);
  }
  using values = std::tuple<Values...>;
};

/// The part of an awaited Asio operation that both sides see. The operation is started, cancelled
/// and completed on one strand, since I/O objects are not thread-safe.
class asio_call : public outward_crossing {
 public:
  using strand = asio::strand<asio::any_io_executor>;

  asio_call(const asio::any_io_executor& io, const operation_base& op, waiter& parent, worker& here)
      : service_(bridge_service::of(io)), op_(op), strand_(asio::make_strand(io)) {
    completion_.expect(parent, here);
  }

  /// Null if the context is being destroyed.
  std::optional<strand> open() {
    std::optional<strand> serial = strand_;
    if (!service_.add(*this)) {
      serial.reset();
      abandon();
    }
    return serial;
  }

  void cancel() noexcept {
    const std::lock_guard lock(mutex_);
    if (strand_) {
      cancelled_ = true;
      asio::post(*strand_,
                 [self = shared_from_this(), this] { signal.emit(asio::cancellation_type::all); });
    }
  }

  void abandon() noexcept override {
    finish(std::make_exception_ptr(error(errc::cancelled, "the Asio operation was abandoned")));
  }

  /// Only the first call counts.
  void finish(std::exception_ptr failure) noexcept {
    {
      const std::lock_guard lock(mutex_);
      if (!strand_) {
        return;
      }
      strand_.reset();
    }
    failure_ = std::move(failure);
    service_.remove(*this);
    completion_.complete(failure_ ? &op_ : nullptr);
  }

  [[nodiscard]] bool failed() const noexcept { return failure_ != nullptr; }

  void throw_if_failed() {
    try {
      if (failure_) {
        std::rethrow_exception(std::exchange(failure_, nullptr));
      }
    } catch (const std::system_error& cause) {
      if (cancelled_ && cause.code() == asio::error::operation_aborted) {
        throw_error(errc::cancelled, "Asio operation");
      }
      throw;
    }
  }

  asio::cancellation_signal signal;
  /// If the initiation throws, that is the failure, not the loss of the handler.
  bool initiating = false;

 private:
  bridge_service& service_;
  const operation_base& op_;
  remote_completion completion_;
  std::exception_ptr failure_;
  std::mutex mutex_;
  std::optional<strand> strand_;
  bool cancelled_ = false;
};

template <class Results>
struct asio_call_for final : asio_call {
  using asio_call::asio_call;
  std::optional<typename Results::values> values;
};

template <class Results>
class task_handler {
 public:
  using executor_type = asio_call::strand;
  using cancellation_slot_type = asio::cancellation_slot;

  task_handler(std::shared_ptr<asio_call_for<Results>> call, executor_type serial) noexcept
      : call_(std::move(call)), serial_(std::move(serial)) {}
  task_handler(task_handler&&) noexcept = default;

  ~task_handler() {
    if (call_ && !(std::uncaught_exceptions() != 0 && call_->initiating)) {
      call_->signal.slot().clear();
      call_->abandon();
    }
  }

  [[nodiscard]] executor_type get_executor() const noexcept { return serial_; }
  [[nodiscard]] cancellation_slot_type get_cancellation_slot() const noexcept {
    return call_->signal.slot();
  }

  template <class... Arguments>
  void operator()(Arguments&&... arguments) {
    const auto call = std::exchange(call_, nullptr);
    call->signal.slot().clear();
    auto parts = Results::split(std::forward<Arguments>(arguments)...);
    call->values.emplace(std::move(parts.second));
    call->finish(std::move(parts.first));
  }

 private:
  std::shared_ptr<asio_call_for<Results>> call_;
  executor_type serial_;
};

template <class Results, class Initiation, class... Arguments>
class [[nodiscard("an operation with use_task does nothing until it is awaited")]] asio_op
    : public operation_base {
 public:
  explicit asio_op(Initiation initiation, Arguments... arguments)
      : initiation_(std::move(initiation)), arguments_(std::move(arguments)...) {}

  bool start(waiter& parent, worker& here) noexcept {
    if (std::exchange(started_, true)) {
      return true;
    }
    const auto call = call_ =
        std::make_shared<asio_call_for<Results>>(io_executor(), *this, parent, here);
    if (const auto serial = call->open()) {
      asio::dispatch(*serial,
                     [call, initiation = std::move(initiation_), arguments = std::move(arguments_),
                      handler = task_handler<Results>(call, *serial)]() mutable {
                       initiate(*call, [&] {
                         std::apply(
                             [&](Arguments&... each) {
                               std::move(initiation)(std::move(handler), std::move(each)...);
                             },
                             arguments);
                       });
                     });
    }
    return false;
  }

  void cancel(worker&) noexcept {
    if (call_) {
      call_->cancel();
    }
  }

  [[nodiscard]] bool failed() const noexcept { return !call_ || call_->failed(); }

  auto take() {
    const auto call = std::exchange(call_, nullptr);
    if (!call) {
      throw_error(errc::invalid_argument, "this Asio operation has been awaited before");
    }
    call->throw_if_failed();
    constexpr std::size_t count = std::tuple_size_v<typename Results::values>;
    if constexpr (count == 1) {
      return std::get<0>(std::move(*call->values));
    } else if constexpr (count > 1) {
      return std::move(*call->values);
    }
  }

 private:
  [[nodiscard]] asio::any_io_executor io_executor() const {
    if constexpr (requires { initiation_.get_executor(); }) {
      return io_executor_for(initiation_.get_executor());
    } else {
      return asio::system_executor();
    }
  }

  template <class Start>
  static void initiate(asio_call& call, Start start) noexcept {
    call.initiating = true;
    try {
      start();
    } catch (...) {
      call.finish(std::current_exception());
    }
    call.initiating = false;
  }

  Initiation initiation_;
  std::tuple<Arguments...> arguments_;
  std::shared_ptr<asio_call_for<Results>> call_;
  bool started_ = false;
};

}  // namespace detail
}  // namespace cofab

template <class Return, class... Results>
class asio::async_result<cofab::use_task_t, Return(Results...)> {
 public:
  template <class Initiation, class... Arguments>
  static auto initiate(Initiation initiation, cofab::use_task_t, Arguments... arguments) {
    return cofab::detail::asio_op<cofab::detail::asio_results<std::decay_t<Results>...>, Initiation,
                                  Arguments...>(std::move(initiation), std::move(arguments)...);
  }
};
