#pragma once

#include <cofab/detail/element.hpp>
#include <cofab/detail/move_memory.hpp>
#include <cofab/detail/window_op.hpp>
#include <cofab/layout.hpp>

#include <cstring>
#include <optional>

namespace cofab::detail {

class route;
struct access_op;

/// What few operations need.
struct access_extras : block_allocated {
  /// The data, if it was a temporary.
  std::unique_ptr<kept_value> owner;
  /// Where the elements lie, if they are not contiguous.
  std::optional<layout> remote;
  std::optional<layout> local;
};

struct extras_deleter {
  void operator()(access_extras* extras) const noexcept;
};

/// What the engine keeps in an operation that it has begun. It is left unset until then.
struct access_progress : job {
  access_progress() noexcept {}
  access_progress(access_progress&&) noexcept {}
  access_progress& operator=(access_progress&&) noexcept { return *this; }

  access_op* whole;
  route* way;
  /// The number of its access epoch on that route, or 0.
  std::uint64_t epoch;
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
    return buffer_start != nullptr ? buffer_start : value.data();
  }

  [[nodiscard]] const layout* remote_layout() const noexcept {
    return extras && extras->remote ? &*extras->remote : nullptr;
  }

  [[nodiscard]] const layout* local_layout() const noexcept {
    return extras && extras->local ? &*extras->local : nullptr;
  }

  void keep(input temporary);
  void set_layouts(layout remote, std::optional<layout> local);

  /// The elements in the target's memory, if they can be reached at once.
  template <class T>
  [[gnu::always_inline]] T* reach(const worker& here) const noexcept {
    const shortcut* const way = find_shortcut(here);
    const std::size_t count = buffer_size / sizeof(T);
    if (way == nullptr || count - 1 >= way->count || offset > way->count - count) {
      return nullptr;
    }
    return reinterpret_cast<T*>(way->memory) + offset;
  }

  template <class T>
  static void copy(void* to, const void* from, std::size_t length) noexcept {
    if (length == sizeof(T)) {
      std::memmove(to, from, sizeof(T));
    } else {
      move_memory(to, from, length);
    }
  }

  /// Null if the data is in `value`.
  std::byte* buffer_start;
  std::size_t buffer_size;
  /// With layouts it is out of every range, so that no shortcut applies.
  std::size_t offset;
  std::unique_ptr<access_extras, extras_deleter> extras;
  atomic_operands value;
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
      buffer_start = nullptr;
    } else {
      keep(input::from(std::forward<Data>(source)));
    }
  }

  [[gnu::always_inline]] bool start(waiter& notified, worker& here) noexcept {
    if constexpr (Verb == verb::put) {
      if (T* const there = reach<T>(here)) [[likely]] {
        copy<T>(there, buffer(), buffer_size);
        return succeed_at_once();
      }
    } else if (code == static_cast<std::uint8_t>(reduction_code::sum) && buffer_size == sizeof(T)) {
      if (T* const there = reach<T>(here)) [[likely]] {
        T operand;
        std::memcpy(&operand, buffer(), sizeof(T));
        std::atomic_ref(*there).fetch_add(operand);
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

  [[gnu::always_inline]] bool start(waiter& notified, worker& here) noexcept {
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
    value = {};
    store(0, operand);
    store(1, expected);
  }

  [[gnu::always_inline]] bool start(waiter& notified, worker& here) noexcept {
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
    std::memcpy(&value[8 * index], &number, sizeof(T));
  }

  [[nodiscard]] T load(std::size_t index) const noexcept {
    T number;
    std::memcpy(&number, &value[8 * index], sizeof(T));
    return number;
  }
};

template <class Op>
Op shaped(Op op, layout remote, std::optional<layout> local) {
  op.set_layouts(std::move(remote), std::move(local));
  return op;
}

}  // namespace cofab::detail
