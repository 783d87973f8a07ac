// Making and closing a window, and its notifications.

#include "core/collectives/bulk.hpp"
#include "rma/window_service.hpp"

#include <cofab/sleep.hpp>
#include <cofab/window.hpp>

#include <fmt/core.h>

namespace cofab::detail {
namespace {

using namespace std::chrono_literals;
using location = std::source_location;

void revoke(const comm_state& runtime, std::uint32_t context, bool announce) noexcept {
  window_service::from_anywhere(runtime, std::uint64_t{context} << 1 | (announce ? 1 : 0),
                                [](window_service& service, std::uint64_t packed) noexcept {
                                  service.revoke(static_cast<std::uint32_t>(packed >> 1),
                                                 (packed & 1) != 0);
                                });
}

void release(window_view& window, bool announce) noexcept {
  revoke(*window.channel, window.channel->context, announce);
  window.local = {};
  window.memory.reset();
}

struct window_order {
  comm ranks;
  window_element element;
  std::size_t count;
  std::optional<std::byte*> attached;
  /// The outcome, or what went wrong on this very rank.
  view_ptr made{};
  std::exception_ptr own_failure{};
};

/// One rank's part in making a window, as the `algorithm` of a collective. If it does not finish,
/// nothing is left of the window.
class window_maker : public meeting_only {
 public:
  window_maker(collective& call, window_order* order)
      : meeting_only(call), call_(call), order_(*order), ranks_(order->ranks) {}
  window_maker(const window_maker&) = delete;
  window_maker& operator=(const window_maker&) = delete;

  ~window_maker() {
    if (view_ && window_ != nullptr) {
      revoke(*ranks_.state(), ours_.context, others_may_finish_);
    }
  }

  static bool finish() noexcept { return false; }

  task<> move_bulk() {
    try {
      provide_memory(order_.element, order_.count, order_.attached);
    } catch (const error& cause) {
      fail_here(cause);
    }
    std::vector<window_card> cards(call_.size());
    cards[call_.rank()] = ours_;
    const writable_bytes all = std::as_writable_bytes(std::span(cards));
    co_await pass_along_the_opening(call_, all, partition::even(sizeof ours_, all.size()));
    const bool any_shared = std::ranges::any_of(cards, &window_card::domain);
    introduce(std::move(cards));
    if (any_shared) {
      co_await pass_memory_round();
    }
    others_may_finish_ = true;
    co_await call_.confirm();
    order_.made = std::move(view_);
  }

 private:
  template <class Action>
  static std::invoke_result_t<Action, window_service&> inside(Action act) {
    return window_service::inside(*current_worker(), act);
  }

  [[noreturn]] void fail_here(const error& cause) {
    order_.own_failure = std::make_exception_ptr(error(
        errc_of(cause), fmt::format("making a window: {}", context_of(cause)), ranks_.rank()));
    std::rethrow_exception(order_.own_failure);
  }

  void provide_memory(window_element element, std::size_t count,
                      std::optional<std::byte*> attached) {
    if (count > offset_mask / element.size) {
      throw error(errc::limit_exceeded,
                  fmt::format("{} elements of {} bytes are too many", count, element.size));
    }
    const std::size_t size = count * element.size;
    const bool shareable = call_.size() > 1 && inside([](window_service& service) {
                             return service.network().memory_domain() != 0;
                           });
    view_->memory = attached
                        ? std::make_shared<window_memory>(call_.size(), std::span(*attached, size))
                        : std::make_shared<window_memory>(call_.size(), size, shareable);
    view_->local = view_->memory->elements();
    const std::uint32_t context = engine::of(*current_worker()).new_context() | extension_context;
    inside([&](window_service& service) {
      window_ = &service.add_window(view_->memory, call_.size(),
                                    {.count = count, .element = element, .context = context});
      ours_ = window_->card();
      service.describe_to(*view_);
    });
  }

  void introduce(std::vector<window_card> cards) {
    std::vector<member> members = ranks_.state()->members;
    for (std::size_t rank = 0; rank < cards.size(); ++rank) {
      if (cards[rank].element != ours_.element) {
        call_.refuse(
            fmt::format("ranks {} and {} have different element types", call_.rank(), rank));
      }
      call_.check_load(cards[rank].count <= offset_mask / ours_.element.size);
      members[rank].context = cards[rank].context;
      view_->counts.push_back(cards[rank].count);
    }
    view_->channel = ranks_.state()->derive(ranks_.rank(), std::move(members), call_.where());
    inside([&](window_service&) { window_->introduce(view_->channel, std::move(cards)); });
  }

  task<> pass_memory_round() {
    const fabric::unique_fd memory = view_->memory->take_descriptor();
    for (int distance = 1; distance < ranks_.size(); ++distance) {
      const int other = (ranks_.rank() + distance) % ranks_.size();
      while (window_->shares_with(other)) {
        co_await ranks_.connect(other, call_.where());
        if (inside([&](window_service&) { return window_->share(other, memory); })) {
          break;
        }
        co_await sleep_for(1ms, call_.where());
      }
    }
    // After this, all that is meant for us lies in our sockets.
    co_await call_.confirm();
    while (!inside([&](window_service&) { return window_->has_mapped_all(); })) {
      co_await sleep_for(20us, call_.where());
    }
  }

  collective& call_;
  window_order& order_;
  const comm& ranks_;
  view_ptr view_ = std::make_shared<window_view>();
  window_state* window_ = nullptr;
  window_card ours_;
  bool others_may_finish_ = false;
};

task<> close_window(view_ptr view, location where) {
  const epoch_handle last_fence = begin_fence("close", view, where);
  try {
    // An aborted epoch may have left transfers under way.
    co_await closing_op(window_op::verb::settle, last_fence.ref, every_target, where);
    co_await perform<meeting_only>(view->channel, sign(collective_kind::close_window), where);
  } catch (...) {
    release(*view, true);
    rethrow_for("close");
  }
  release(*view, false);
}

struct notification {
  std::uint64_t bytes = 0;
  /// The number of its access epoch, or 0.
  std::uint64_t epoch = 0;
};

task<> put_then_send(access_op put, comm channel, tag label) {
  put.needs_post = true;
  co_await put;
  if (put.mode == addressing::no_peer) {
    co_return;
  }
  try {
    const notification sent{put.progress.total, put.progress.epoch};
    co_await channel.send(put.rank, label, sent, put.where);
  } catch (...) {
    rethrow_for(fmt::format("put_notify on rank {}", put.rank));
  }
}

/// Whether we had aborted the exposure, and so threw some of the data away.
bool came_too_late(const comm& channel, int source, notification got) {
  return got.epoch != 0 && window_service::inside(*current_worker(), [&](window_service& service) {
           window_state* const window = service.find_window(channel.state()->context);
           return window != nullptr && window->route_to(source).discarded_from(got.epoch);
         });
}

task<status> receive_notification(comm channel, source_filter from, tag_filter label,
                                  location where) {
  notification content;
  status got;
  try {
    got = co_await channel.recv(from, label, content, where);
  } catch (...) {
    rethrow_for(
        fmt::format("wait_notify from {} with {}",
                    from.mode == addressing::rank ? fmt::format("rank {}", from.rank) : "any rank",
                    label.any ? "any tag" : fmt::format("tag {}", label.value)));
  }
  if (came_too_late(channel, got.source, content)) {
    throw error(errc::epoch_aborted,
                fmt::format("wait_notify from rank {} with tag {}: its exposure had been aborted",
                            got.source, got.tag.value),
                got.source);
  }
  co_return status{got.source, got.tag, content.bytes};
}

}  // namespace

task<window_handle> window_handle::create(comm ranks, window_element element, std::size_t count,
                                          std::optional<std::byte*> attached, location where) {
  window_order order{ranks, element, count, attached};
  try {
    co_await perform<window_maker>(ranks.state(), sign(collective_kind::make_window), where,
                                   &order);
  } catch (...) {
    if (order.own_failure) {
      std::rethrow_exception(order.own_failure);
    }
    throw;
  }
  co_return window_handle(std::move(order.made));
}

window_handle::~window_handle() {
  if (view_ && view_->memory) {
    release(*view_, true);
  }
}

std::size_t window_handle::size_at(int rank) const {
  if (!view_ || static_cast<std::size_t>(rank) >= view_->counts.size()) {
    throw error(errc::invalid_argument, fmt::format("size: the window has no rank {}", rank), rank);
  }
  return view_->counts[static_cast<std::size_t>(rank)];
}

task<status> window_handle::wait_notify(source_filter from, tag_filter label,
                                        location where) const {
  return receive_notification(channel_of(view_), from, label, where).in_order();
}

task<> window_handle::close(location where) const { return close_window(view_, where).in_order(); }

task<> put_and_notify(access_op put, const view_ptr& window, tag label) {
  return put_then_send(std::move(put), channel_of(window), label).in_order();
}

}  // namespace cofab::detail
