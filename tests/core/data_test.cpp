// What can be sent and received, and who owns it meanwhile.

#include "support/checks.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <list>

namespace cofab::test {
namespace {

struct point {
  int x;
  double y;

  bool operator==(const point&) const = default;
};

template <class T>
concept sendable = requires(comm world, T&& data) {
  world.send(0, data_tag, std::forward<T>(data));
  world.ssend(0, data_tag, std::forward<T>(data));
};

template <class T>
concept receivable =
    requires(comm world, T&& data) { world.recv(0, data_tag, std::forward<T>(data)); };

static_assert(sendable<int> && sendable<const point&> && sendable<int (&)[3]>);
static_assert(sendable<std::vector<point>> && sendable<std::string&> && sendable<std::string_view>);
static_assert(sendable<std::span<const int>> && sendable<std::vector<std::array<int, 2>>&>);
static_assert(!sendable<int*> && !sendable<const char*&> && !sendable<std::nullptr_t>);
static_assert(!sendable<decltype("a literal")> && !sendable<decltype(L"a literal")>);
static_assert(!sendable<std::vector<int*>&> && !sendable<std::array<int*, 2>&>);
static_assert(!sendable<std::vector<std::string_view>&> && !sendable<std::span<std::span<int>>>);
static_assert(!sendable<std::vector<std::string>&> && !sendable<std::vector<std::vector<int>>&>);
static_assert(!sendable<std::list<int>&> && !sendable<std::vector<bool>&>);
static_assert(!sendable<std::reference_wrapper<int>> && !sendable<std::unique_ptr<int>&>);

static_assert(receivable<int&> && receivable<std::vector<point>&> && receivable<std::span<int>>);
static_assert(!receivable<int> && !receivable<std::vector<int>> && !receivable<std::array<int, 2>>);
static_assert(!receivable<const int&> && !receivable<const std::vector<int>&>);
static_assert(!receivable<std::span<const int>> && !receivable<std::string_view&>);
static_assert(!receivable<int*&>);

TEST_CASE("a large move is right however its two sides overlap") {
  constexpr std::size_t size = mib + 5;
  for (const std::size_t to : {std::size_t{0}, size - 1, size + 1, size + 300 * kib, 2 * size}) {
    buffer memory = pattern(3 * size);
    buffer expected = memory;
    std::memmove(&expected[to], &expected[size], size);
    detail::move_memory(&memory[to], &memory[size], size);
    CHECK(memory == expected);
  }
}

template <class In, class Out>
concept gatherable =
    requires(comm world, In in, std::vector<Out> out) { world.allgather(in, out); };

static_assert(gatherable<std::array<int, 2>, int> && gatherable<int, std::byte> &&
              gatherable<point, double>);
static_assert(!gatherable<int, float> && !gatherable<int, long> && !gatherable<int, unsigned>);

template <class To, class Label>
concept addresses_a_send = requires(comm world, To to, Label label) { world.send(to, label, 0); };

static_assert(addresses_a_send<int, tag> && addresses_a_send<no_peer_t, tag>);
static_assert(!addresses_a_send<any_source_t, tag> && !addresses_a_send<int, any_tag_t>);
static_assert(!addresses_a_send<int, int> && !addresses_a_send<tag, int>);

template <class Message>
concept has_bytes = requires(Message&& whole) { std::forward<Message>(whole).bytes(); };

template <class Message, class T>
concept viewable_as = requires(Message&& whole) { std::forward<Message>(whole).template as<T>(); };

static_assert(has_bytes<message&> && !has_bytes<message> && !has_bytes<const message>);
static_assert(viewable_as<const message&, point> && !viewable_as<message, point>);
static_assert(!viewable_as<message&, std::string> && !viewable_as<message&, int*>);

template <class T>
concept move_only = std::movable<T> && !std::is_copy_constructible_v<T>;

static_assert(move_only<task<>> && move_only<send_op> && move_only<recv_op> && move_only<message>);

TASK_TEST("a range travels as its elements, whatever holds them") {
  const std::array<point, 2> points{{{1, 1.5}, {2, 2.5}}};
  std::vector<point> got(2);
  co_await world.send(0, data_tag, points);
  co_await world.recv(0, data_tag, got);
  CHECK(std::ranges::equal(got, points));

  point single{};
  co_await world.send(0, data_tag, std::span(points).last(1));
  co_await world.recv(0, data_tag, single);
  CHECK(single == points[1]);

  std::string text(8, '.');
  co_await world.send(0, data_tag, std::string_view("hello"));
  const status about = co_await world.recv(0, data_tag, text);
  CHECK(about.bytes == 5);
  CHECK(text == "hello...");
}

TASK_TEST("a message gives aligned, size-checked views that survive a move") {
  struct alignas(64) line {
    std::array<int, 16> values;
  };
  std::vector<line> lines(3);
  lines[2].values[15] = 9;
  co_await world.send(0, data_tag, lines);
  message got = co_await world.recv(any_source, any_tag);
  CHECK(got.status() == status{0, data_tag, 192});

  const std::span<const line> view = got.as<line>();
  const message moved = std::move(got);
  CHECK(reinterpret_cast<std::uintptr_t>(view.data()) % alignof(line) == 0);
  REQUIRE(view.size() == 3);
  CHECK(view[2].values[15] == 9);
  CHECK(static_cast<const void*>(moved.bytes().data()) == view.data());
  check_error(outcome_of([&] { static_cast<void>(moved.as<std::array<char, 5>>()); }),
              errc::invalid_argument, -1, "192 bytes");

  const message empty;
  CHECK(empty.as<int>().empty());
}

TEST_CASE("a message outlives its runtime") {
  message kept;
  {
    runtime alone;
    alone.block_on(alone.world().send(0, data_tag, pattern(100)));
    kept = alone.block_on(alone.world().recv(0, data_tag));
  }
  CHECK(kept.bytes().size() == 100);
  CHECK(has_pattern(kept.bytes()));
}

/// A range that owns heap memory and counts its instances.
class counted {
 public:
  static inline std::atomic<int> alive = 0;

  explicit counted(std::size_t size) : bytes_(pattern(size)) { ++alive; }
  counted(counted&& other) noexcept : bytes_(std::move(other.bytes_)) { ++alive; }
  ~counted() { --alive; }

  [[nodiscard]] auto begin() const { return bytes_.begin(); }
  [[nodiscard]] auto end() const { return bytes_.end(); }

 private:
  buffer bytes_;
};

TASK_TEST("a temporary is moved in, and destroyed exactly once") {
  buffer got = blank(large);
  SUBCASE("in a plain await") {
    got.resize(100);
    co_await world.send(0, data_tag, counted(100));
    co_await world.recv(0, data_tag, got);
  }
  SUBCASE("under combinators") {
    co_await when_all(as_result(world.ssend(0, data_tag, counted(large))),
                      world.recv(0, data_tag, got));
  }
  SUBCASE("in an operation that is stored for later") {
    std::vector<send_op> sends;
    sends.push_back(world.send(0, data_tag, counted(large)));
    sends.reserve(100);
    co_await when_all(when_all(sends), world.recv(0, data_tag, got));
  }
  SUBCASE("in a collective") {
    task<> gathering = world.allgather(counted(large), got);
    co_await gathering;
    co_await world.allgather(counted(large), got);
  }
  SUBCASE("when the send is dropped, refused or cancelled") {
    got.clear();
    static_cast<void>(world.send(0, data_tag, counted(8)));
    check_error(co_await as_result(world.send(1, data_tag, counted(8))), errc::invalid_argument, 1);
    check_interrupted(
        co_await as_result(when_all(world.ssend(0, data_tag, counted(8)), interrupt())));
  }
  CHECK(has_pattern(got));
  CHECK(counted::alive == 0);
}

TASK_TEST("a temporary that holds its data inline is sent from where it was moved to") {
  std::vector<send_op> sends;
  for (const char letter : {'a', 'b', 'c'}) {
    sends.push_back(world.send(0, data_tag, std::string(3, letter)));
  }
  co_await when_all(sends);
  for (const char letter : {'a', 'b', 'c'}) {
    std::string got(3, '.');
    co_await world.recv(0, data_tag, got);
    CHECK(got == std::string(3, letter));
  }
}

}  // namespace
}  // namespace cofab::test
