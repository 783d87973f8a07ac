#include "rma/window_service.hpp"

#include <fmt/core.h>

namespace cofab::detail {
namespace {

std::string describe(const window_op& op) {
  const char* const name = verb_of(op);
  return op.mode == addressing::rank ? fmt::format("{} on rank {}", name, op.rank) : name;
}

std::string explain(const message_op& op) {
  if (op.error == errc::out_of_range && op.reason == nullptr) {
    const auto& access = static_cast<const access_op&>(op);
    return access.remote_layout() != nullptr
               ? fmt::format(": the layout needs {} elements, but that rank has {}",
                             access.remote_layout()->extent(), op.capacity)
               : fmt::format(": {} elements at offset {} do not fit the {} that it has", op.size,
                             access.offset, op.capacity);
  }
  if (op.reason == nullptr) {
    return {};
  }
  const bool mistake = op.error == errc::invalid_argument || op.error == errc::bad_epoch ||
                       op.error == errc::out_of_range;
  return mistake ? fmt::format(": {}", op.reason)
                 : fmt::format(": rank {} {}", op.culprit, op.reason);
}

}  // namespace

const char* verb_of(const window_op& op) noexcept {
  constexpr std::array names{"put",   "get",    "accumulate", "",         "post",
                             "start", "lock",   "lock_all",   "complete", "wait",
                             "flush", "unlock", "fence"};
  constexpr std::array fetches{"fetch_add", "exchange", "compare_swap"};
  const char* name = names[static_cast<std::size_t>(op.action)];
  if (op.action == window_op::verb::fetch) {
    name = fetches[op.code];
  } else if (op.action == window_op::verb::put && op.needs_post) {
    name = "put_notify";
  }
  return name;
}

bool window_op::start(waiter& notified, worker& here) noexcept {
  if (std::exchange(start_as, readiness::used) == readiness::used) [[unlikely]] {
    return true;
  }
  if (home != &here.owner()) [[unlikely]] {
    set_error(errc::invalid_argument, "the handle is empty, or belongs to another runtime");
    finish();
    return true;
  }
  parent = &notified;
  entered = true;
  return window_service::start(*this, here);
}

void window_op::cancel(worker& here) noexcept {
  if (entered) {
    window_service::inside(here, [this](window_service& service) { service.cancel(*this); });
  }
}

void window_op::throw_window_failure() { throw_failure_of(describe(*this), explain); }

void extras_deleter::operator()(access_extras* extras) const noexcept { delete extras; }

void access_op::keep(input temporary) {
  extras.reset(new access_extras);
  buffer_start = const_cast<std::byte*>(temporary.bytes.data());
  extras->owner = std::move(temporary.owner);
}

void access_op::set_layouts(layout remote, std::optional<layout> local) {
  if (!extras) {
    extras.reset(new access_extras);
  }
  extras->remote = std::move(remote);
  extras->local = std::move(local);
  offset = ~std::size_t{0};
}

void epoch_handle::abort() const noexcept {
  window_service::from_anywhere(
      *window->channel, ref.id,
      [](window_service& service, epoch_id id) noexcept { service.abort(id); });
}

}  // namespace cofab::detail
