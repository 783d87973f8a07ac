#pragma once

#include <cofab/detail/element.hpp>
#include <cofab/detail/window_op.hpp>
#include <cofab/layout.hpp>

#include <cstring>
#include <optional>

namespace cofab::detail {

class route;
struct access_op;

/// Where the elements lie, if they are not contiguous.
struct access_shape : block_allocated {
  access_shape(cofab::layout in_window, std::optional<cofab::layout> in_buffer) noexcept
      : remote(std::move(in_window)), local(std::move(in_buffer)) {}

  cofab::layout remote;
  std::optional<cofab::layout> local;
};

/// What the engine keeps in an operation that it has begun. It is left unset until then.
struct access_progress : job {
  access_progress() noexcept {}
  access_progress(access_progress&&) noexcept {}
  access_progress& operator=(access_progress&&) noexcept { return *this; }

  access_op* whole;
  route* way;
  /// Its place in the route's queue.
  std::uint64_t position;
  /// How many bytes it moves, and how many of them are on their way.
  std::size_t total;
  std::size_t issued;
  /// It completes when nothing holds it: not the queue, a reply or a transfer.
  unsigned holds;
  unsigned transfers;
  bool lent_buffer;
  bool frames_only;
};

/// A put, a get or an atomic.
struct access_op : window_op {
  access_op(verb chosen, const epoch_ref& within, destination target, std::size_t first,
            std::span<const std::byte> buffer, std::source_location origin) noexcept
      : window_op(chosen, within, target, origin),
        buffer_start(const_cast<std::byte*>(buffer.data())),
        buffer_size(buffer.size()),
        offset(first) {}

  [[nodiscard]] std::byte* buffer() noexcept {
    return by_value ? reinterpret_cast<std::byte*>(value.data()) : buffer_start;
  }

  /// The elements in the target's memory, if they can be reached at once.
  template <class T>
  T* reach(const worker& here) const noexcept {
    const shortcut* const way = find_shortcut(here);
    const std::size_t count = buffer_size / sizeof(T);
    if (way == nullptr || shape || count - 1 >= way->count || offset > way->count - count) {
      return nullptr;
    }
    return reinterpret_cast<T*>(way->memory) + offset;
  }

  template <class T>
  static void copy(void* to, const void* from, std::size_t length) noexcept {
    if (length == sizeof(T)) {
      std::memmove(to, from, sizeof(T));
    } else {
      std::memmove(to, from, length);
    }
  }

  /// A `reduction_code` or a `fetch_kind`.
  std::uint8_t code = 0;
  /// The data is in `value`.
  bool by_value = false;
  /// It may not wait at the target for the post, because a notification follows.
  bool needs_post = false;
  std::byte* buffer_start;
  std::size_t buffer_size;
  std::size_t offset;
  /// An operand, and later the old value; then what `compare_swap` expects.
  std::array<std::uint64_t, 2> value{};
  std::unique_ptr<kept_value> owner;
  std::unique_ptr<access_shape> shape;
  access_progress progress;
};

/// A put or an accumulate.
template <class T, window_op::verb Verb>
struct [[nodiscard("it does nothing until it is awaited")]] write_op : access_op {
  template <class Data>
  write_op(const epoch_ref& within, destination target, std::size_t first, Data&& source,
           std::source_location origin, std::uint8_t how = 0)
      : access_op(Verb, within, target, first, std::as_bytes(elements_of(source)), origin) {
    code = how;
    if constexpr (borrowed<Data>) {
    } else if constexpr (plain_object<Data&> && sizeof(Data) <= sizeof value) {
      std::memcpy(value.data(), &source, sizeof(Data));
      by_value = true;
    } else {
      input kept = input::from(std::forward<Data>(source));
      buffer_start = const_cast<std::byte*>(kept.bytes.data());
      owner = std::move(kept.owner);
    }
  }

  bool start(waiter& notified, worker& here) noexcept {
    if constexpr (Verb == verb::put) {
      if (T* const there = reach<T>(here)) [[likely]] {
        copy<T>(there, buffer(), buffer_size);
        return succeed_at_once();
      }
    }
    return window_op::start(notified, here);
  }
};

template <class T>
struct [[nodiscard("a get does nothing until it is awaited")]] read_op : access_op {
  read_op(const epoch_ref& within, destination target, std::size_t first,
          std::span<std::byte> destination_buffer, std::source_location origin) noexcept
      : access_op(verb::get, within, target, first, destination_buffer, origin) {}

  bool start(waiter& notified, worker& here) noexcept {
    if (const T* const there = reach<T>(here)) [[likely]] {
      copy<T>(buffer_start, there, buffer_size);
      return succeed_at_once();
    }
    return window_op::start(notified, here);
  }
};

template <class T>
struct [[nodiscard("an atomic does nothing until it is awaited")]] fetch_op : access_op {
  fetch_op(fetch_kind how, const epoch_ref& within, destination target, std::size_t element,
           T operand, T expected, std::source_location origin) noexcept
      : access_op(verb::fetch, within, target, element, {}, origin) {
    code = static_cast<std::uint8_t>(how);
    buffer_size = sizeof(T);
    by_value = true;
    store(0, operand);
    store(1, expected);
  }

  bool start(waiter& notified, worker& here) noexcept {
    if (T* const there = reach<T>(here)) [[likely]] {
      store(0, fetch_and_change(static_cast<fetch_kind>(code), *there, load(0), load(1)));
      return succeed_at_once();
    }
    return window_op::start(notified, here);
  }

  T take() {
    window_op::take();
    return mode == addressing::no_peer ? T{} : load(0);
  }

 private:
  void store(std::size_t index, T number) noexcept {
    std::memcpy(&value[index], &number, sizeof(T));
  }

  [[nodiscard]] T load(std::size_t index) const noexcept {
    T number;
    std::memcpy(&number, &value[index], sizeof(T));
    return number;
  }
};

template <class Op>
Op shaped(Op op, cofab::layout remote, std::optional<cofab::layout> local) {
  op.shape = std::make_unique<access_shape>(std::move(remote), std::move(local));
  return op;
}

}  // namespace cofab::detail
