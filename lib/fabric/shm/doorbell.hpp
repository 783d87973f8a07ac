#pragma once

#include "fabric/posix.hpp"
#include "fabric/shm/layout.hpp"

#include <bit>
#include <span>

namespace cofab::fabric::shm {

/// Tells a process which of the links that it does not poll have news, so that a quiet peer costs
/// it nothing.
class doorbell {
 public:
  explicit doorbell(const unique_fd& memory) : memory_(memory) {}

  static std::size_t size_for(std::size_t slots) noexcept {
    return sizeof(doorbell_header) + (slots + 63) / 64 * sizeof(std::uint64_t);
  }

  [[nodiscard]] bool has_slot(std::size_t slot) const noexcept {
    return size_for(slot + 1) <= memory_.size();
  }

  [[nodiscard]] std::size_t slots() const noexcept { return 64 * words().size(); }

  /// Returns true if the owner is asleep and it falls to the caller to wake it.
  bool ring(std::size_t slot) noexcept {
    words()[slot / 64].fetch_or(std::uint64_t{1} << (slot % 64));
    return header().asleep.load() && header().asleep.exchange(false);
  }

  void set_asleep(bool asleep) noexcept { header().asleep.store(asleep); }

  [[nodiscard]] bool rung() const noexcept {
    for (const auto& word : words()) {
      if (word.load() != 0) {
        return true;
      }
    }
    return false;
  }

  /// Calls `visit` with each slot that has rung, and clears it.
  template <class Visitor>
  void answer(Visitor visit) noexcept {
    for (std::size_t i = 0; i < words().size(); ++i) {
      for (auto bits = words()[i].exchange(0); bits != 0; bits &= bits - 1) {
        visit(i * 64 + static_cast<std::size_t>(std::countr_zero(bits)));
      }
    }
  }

 private:
  [[nodiscard]] doorbell_header& header() const noexcept {
    return *reinterpret_cast<doorbell_header*>(memory_.data());
  }

  [[nodiscard]] std::span<std::atomic<std::uint64_t>> words() const noexcept {
    return {reinterpret_cast<std::atomic<std::uint64_t>*>(&header() + 1),
            (memory_.size() - sizeof(doorbell_header)) / sizeof(std::uint64_t)};
  }

  mapping memory_;
};

}  // namespace cofab::fabric::shm
