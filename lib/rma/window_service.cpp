#include "rma/window_service.hpp"

#include <cofab/detail/blocking_call.hpp>

#include <fmt/core.h>

namespace cofab::detail {

void window_service::check_home(const char* operation, const executor* home) {
  if (home != &current_worker()->owner()) {
    throw error(errc::invalid_argument,
                fmt::format("{}: the handle is empty, or belongs to another runtime", operation));
  }
}

void window_service::from_anywhere(const comm_state& channel, std::uint64_t argument,
                                   void (*act)(window_service&, std::uint64_t) noexcept) noexcept {
  auto run = [=](worker& here) {
    inside(here, [=](window_service& service) { act(service, argument); });
  };
  worker* const here = current_worker();
  if (here != nullptr && &here->owner() == channel.home) [[likely]] {
    run(*here);
  } else if (const auto alive = channel.runtime_lifetime.lock()) {
    act_as(nullptr);
    run_to_completion(*channel.home, &run, [](void* self, waiter&, worker& there) noexcept {
      (*static_cast<decltype(run)*>(self))(there);
      return true;
    });
    act_as(here);
  }
}

window_state& window_service::add_window(std::shared_ptr<window_memory> memory, std::size_t ranks,
                                         const window_card& ours) {
  auto added = std::make_unique<window_state>(*this, std::move(memory), ranks, ours);
  return *windows_.emplace(ours.context, std::move(added)).first->second;
}

window_state* window_service::find_even_if_revoked(std::uint32_t context) const noexcept {
  if (last_found_ == nullptr || last_found_->context() != context) {
    const auto found = windows_.find(context);
    last_found_ = found != windows_.end() ? found->second.get() : nullptr;
  }
  return last_found_;
}

window_state* window_service::find_window(std::uint32_t context) const noexcept {
  window_state* const window = find_even_if_revoked(context);
  return window != nullptr && !window->revoked() ? window : nullptr;
}

void window_service::revoke(std::uint32_t context, bool announce) noexcept {
  if (window_state* const window = find_window(context)) {
    window->revoke(announce);
    attend_to(*window);
    advance();
    has_told_ = true;
  }
}

void window_service::abort(epoch_id id) noexcept {
  if (epoch_state* const epoch = epochs_->find(id)) [[unlikely]] {
    epoch->window->abort(*epoch);
    has_told_ = true;
  }
}

bool window_service::begin(message_op& started) noexcept {
  const urgent_sender sender{*this};
  beginning_ = &static_cast<window_op&>(started);
  dispatch(*beginning_);
  return std::exchange(beginning_, nullptr) == nullptr;
}

void window_service::dispatch(window_op& op) noexcept {
  using enum window_op::verb;
  if (op.action >= post && op.action <= lock_all) {
    auto& opening = static_cast<opening_op&>(op);
    window_state* const window = find_window(opening.opened.window->channel->context);
    return window != nullptr ? window->open(opening)
                             : refuse(op, errc::bad_epoch, "the window is closed");
  }
  epoch_state* const epoch = epochs_->find(op.epoch);
  if (epoch == nullptr) {
    refuse(op, errc::bad_epoch, "the epoch is closed");
  } else if (op.action < post) {
    epoch->window->access(*epoch, static_cast<access_op&>(op));
  } else {
    epoch->window->close(*epoch, static_cast<closing_op&>(op));
  }
}

void window_service::cancel(window_op& op) noexcept {
  if (op.state == message_op::phase::queued) {
    auto& access = static_cast<access_op&>(op);
    access.progress.way->cancel(access);
  } else if (op.state == message_op::phase::posted) {
    const bool opens = op.action <= window_op::verb::lock_all;
    (opens ? epochs_->find(op.epoch)->window : find_even_if_revoked(op.key.context))->cancel(op);
    has_told_ = true;
  }
}

void window_service::add_shortcut(epoch_state& epoch, int target, std::byte* memory,
                                  std::size_t count) noexcept {
  if (!here().watchful()) {
    const std::size_t index = shortcut_index(epoch.id(), target);
    shortcuts_[index] = {epoch.id(), target, memory, count};
    epoch.shortcuts |= 1U << index;
  }
}

void window_service::forget_shortcuts() noexcept {
  if (!here().threaded()) {
    shortcuts_ = {};
  }
}

void window_service::tell(peer& to, window_record what, std::uint32_t context,
                          std::uint64_t tag) noexcept {
  send_control(to, {static_cast<record_kind>(what), {}, context, tag});
  has_told_ = true;
}

bool window_service::on_record(peer& from, record_header header, bytes payload) {
  window_state* const window = find_even_if_revoked(header.context());
  if (window == nullptr) {
    if (static_cast<window_record>(header.kind()) == window_record::revoked) {
      tell(from, window_record::quiet, static_cast<std::uint32_t>(header.tag), header.context());
    }
    return true;
  }
  return window->on_record(from, header, payload);
}

void window_service::on_shared(peer& from, std::uint32_t label,
                               const fabric::unique_fd& memory) noexcept {
  if (window_state* const window = find_window(label)) {
    window->on_shared(from.id, memory);
  }
}

void window_service::on_accessed(void* token) noexcept {
  auto& op = *static_cast<access_op*>(token);
  op.progress.way->on_transferred(op);
}

void window_service::on_leaving(peer& leaver) noexcept {
  for (const auto& [context, window] : windows_) {
    window->on_leaving(leaver);
  }
}

void window_service::on_down(peer& lost) noexcept {
  for (const auto& [context, window] : windows_) {
    window->on_down(lost);
  }
}

bool window_service::advance() noexcept {
  bool news = false;
  for (std::size_t i = 0; i < busy_.size();) {
    window_state& window = *busy_[i];
    news |= window.advance();
    if (window.busy()) {
      ++i;
      continue;
    }
    window.listed_busy = false;
    busy_[i] = busy_.back();
    busy_.pop_back();
    if (dozing_) {
      window.doze(false);
    }
    if (window.can_be_freed()) [[unlikely]] {
      last_found_ = nullptr;
      windows_.erase(window.context());
    }
  }
  set_busy(!busy_.empty());
  dozing_ &= !busy_.empty();
  return news;
}

void window_service::doze(bool asleep) noexcept {
  dozing_ = asleep;
  for (window_state* window : busy_) {
    window->doze(asleep);
  }
  // Pairs with the fence behind each signal: either we see it, or its sender sees us asleep.
  full_fence();
}

const abandonment* window_service::obstacle(const match_key& key) const noexcept {
  static constexpr abandonment closed{errc::bad_epoch, -1};
  window_state* const window =
      find_window(key.context & ~(internal_context | match_key::any_tag_bit));
  return window != nullptr ? window->obstacle(key.peer) : &closed;
}

void rethrow_for(std::string_view operation) {
  try {
    throw;
  } catch (const error& cause) {
    const auto code = errc_of(cause);
    std::string text = context_of(cause);
    text.erase(0, text.find(": "));
    const std::string detail =
        code == errc::bad_epoch ? ": the window is closed"
        : code == errc::epoch_aborted
            ? fmt::format(": rank {} has aborted its epoch or destroyed its window", cause.peer())
            : std::string(text);
    throw error(code, fmt::format("{}{}", operation, detail), cause.peer());
  }
}

}  // namespace cofab::detail
