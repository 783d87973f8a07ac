#pragma once

#include "rma/window_state.hpp"

#include <cofab/comm.hpp>

#include <bit>
#include <unordered_map>

namespace cofab::detail {

/// The windows of a runtime, as an extension of its engine.
class window_service final : public extension {
 public:
  explicit window_service(engine& host) noexcept : extension(host) {}

  /// Returns `act(service)`, called inside the engine.
  template <class Action>
  static decltype(auto) inside(worker& here, Action act) {
    engine& host = engine::of(here);
    const visit stay(host, here);
    auto& service = installed_in<window_service>(host);
    const urgent_sender sender{service};
    return act(service);
  }

  /// Throws unless the calling task runs on `home`.
  static void check_home(const char* operation, const executor* home);

  /// Calls `act(service, argument)` inside the engine from any thread, unless the runtime is gone.
  static void from_anywhere(const comm_state& channel, std::uint64_t argument,
                            void (*act)(window_service&, std::uint64_t) noexcept) noexcept;

  using extension::start;

  window_state& add_window(std::shared_ptr<window_memory> memory, std::size_t ranks,
                           const window_card& ours);
  void describe_to(window_view& view) const noexcept {
    view.no_epoch = {&here().owner(), &shortcuts_};
    view.epochs = epochs_;
  }
  /// Null once it is revoked.
  [[nodiscard]] window_state* find_window(std::uint32_t context) const noexcept;
  void revoke(std::uint32_t context, bool announce) noexcept;
  void abort(epoch_id id) noexcept;
  void cancel(window_op& op) noexcept;

  // For the windows and their routes.

  epoch_table& epochs() noexcept { return *epochs_; }
  void add_shortcut(epoch_state& epoch, int target, std::byte* memory, std::size_t count) noexcept;
  void forget_shortcuts() noexcept;

  void forget_shortcuts(epoch_state& epoch) noexcept {
    for (; epoch.shortcuts != 0; epoch.shortcuts &= epoch.shortcuts - 1) {
      shortcuts_[static_cast<std::size_t>(std::countr_zero(epoch.shortcuts))].epoch = 0;
    }
  }

  void attend_to(window_state& window) noexcept {
    if (!std::exchange(window.listed_busy, true)) {
      busy_.push_back(&window);
      set_busy(true);
    }
  }

  /// Sends a record without payload, which leaves before any task goes on.
  void tell(peer& to, window_record what, std::uint32_t context, std::uint64_t tag) noexcept;

  void finish(window_op& op) noexcept {
    if (&op == beginning_) {
      beginning_ = nullptr;
      op.finish();
    } else {
      complete(op);
    }
  }

  static void blame(window_op& op, const mishap& why) noexcept {
    op.set_error(why.code, why.reason);
    op.culprit = why.culprit;
  }

  void fail(window_op& op, const mishap& why) noexcept {
    blame(op, why);
    finish(op);
  }

  void refuse(window_op& op, errc code, const char* mistake) noexcept {
    fail(op, {code, op.rank, mistake});
  }

 private:
  /// At its end, sends what `tell` was given meanwhile.
  struct urgent_sender {
    ~urgent_sender() {
      if (std::exchange(service.has_told_, false)) [[unlikely]] {
        service.send_now();
      }
    }
    window_service& service;
  };

  bool begin(message_op& started) noexcept override;
  bool on_record(peer& from, record_header header, bytes payload) override;
  void on_shared(peer& from, std::uint32_t label,
                 const fabric::unique_fd& memory) noexcept override;
  void on_accessed(void* token) noexcept override;
  void on_leaving(peer& leaver) noexcept override;
  void on_down(peer& lost) noexcept override;
  bool advance() noexcept override;
  void doze(bool asleep) noexcept override;
  [[nodiscard]] const abandonment* obstacle(const match_key& key) const noexcept override;

  [[nodiscard]] const char* name_of(const message_op& op) const noexcept override;
  void describe(census& taken) override;

  void dispatch(window_op& op) noexcept;
  [[nodiscard]] window_state* find_even_if_revoked(std::uint32_t context) const noexcept;

  std::unordered_map<std::uint32_t, std::unique_ptr<window_state>> windows_;
  mutable window_state* last_found_ = nullptr;
  std::vector<window_state*> busy_;
  std::shared_ptr<epoch_table> epochs_ = std::make_shared<epoch_table>();
  shortcut_table shortcuts_;
  /// The operation that `begin` was called for, until it has finished.
  window_op* beginning_ = nullptr;
  bool has_told_ = false;
  bool dozing_ = false;
};

inline void window_state::trace(const epoch_state& epoch, trace_event::shape what) const noexcept {
  if (service_.here().tracing() != nullptr) [[unlikely]] {
    record(epoch, what);
  }
}

/// Such as "put_notify".
const char* verb_of(const window_op& op) noexcept;

inline comm channel_of(const view_ptr& window) noexcept {
  return window ? comm(window->channel) : comm();
}

/// Opens a fence epoch, whose meeting is yet to come. Errors name `operation`.
epoch_handle begin_fence(const char* operation, const view_ptr& view, std::source_location where);

/// Call this in a `catch`. It throws the failure of an inner step as that of `operation`.
[[noreturn]] void rethrow_for(std::string_view operation);

}  // namespace cofab::detail
