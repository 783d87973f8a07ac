#pragma once

namespace cofab::detail {

struct list_link {
  list_link* previous;
  list_link* next;
};

inline void link_before(list_link& position, list_link& added) noexcept {
  list_link* const before = position.previous;
  added.previous = before;
  added.next = &position;
  before->next = &added;
  position.previous = &added;
}

inline void unlink(list_link& removed) noexcept {
  list_link* const before = removed.previous;
  list_link* const after = removed.next;
  before->next = after;
  after->previous = before;
}

/// A queue of `Item`s that owns none of them. Any can leave in constant time, by `unlink`.
template <class Item>
class list {
 public:
  /// The item that it stands on may leave.
  class iterator {
   public:
    explicit iterator(list_link* at) noexcept : at_(at), next_(at->next) {}

    Item& operator*() const noexcept { return static_cast<Item&>(*at_); }
    void operator++() noexcept { *this = iterator(next_); }
    bool operator==(const list_link* link) const noexcept { return at_ == link; }

   private:
    list_link* at_;
    list_link* next_;
  };

  list() = default;
  list(const list&) = delete;
  list& operator=(const list&) = delete;

  [[nodiscard]] bool empty() const noexcept { return ends_.next == &ends_; }
  [[nodiscard]] Item& front() const noexcept { return static_cast<Item&>(*ends_.next); }

  [[nodiscard]] iterator begin() const noexcept { return iterator(ends_.next); }
  [[nodiscard]] const list_link* end() const noexcept { return &ends_; }

  // Null past either end.
  [[nodiscard]] Item* first() const noexcept { return item_at(ends_.next); }
  [[nodiscard]] Item* last() const noexcept { return item_at(ends_.previous); }
  [[nodiscard]] Item* after(const list_link& item) const noexcept { return item_at(item.next); }
  [[nodiscard]] Item* before(const list_link& item) const noexcept {
    return item_at(item.previous);
  }

  void push_back(Item& item) noexcept { link_before(ends_, item); }

  Item& pop_front() noexcept {
    Item& item = front();
    ends_.next = item.next;
    item.next->previous = &ends_;
    return item;
  }

 private:
  [[nodiscard]] Item* item_at(list_link* link) const noexcept {
    return link == &ends_ ? nullptr : static_cast<Item*>(link);
  }

  list_link ends_{&ends_, &ends_};
};

}  // namespace cofab::detail
