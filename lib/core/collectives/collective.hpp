#pragma once

#include "core/engine/collective_send.hpp"

#include <cofab/task.hpp>

namespace cofab::detail {

enum class collective_kind : std::uint64_t { barrier = 1, allgather, dup };

/// One rank's part in one collective: its messages, and what its failure means for the others.
class collective {
 public:
  /// Takes the next place in the communicator's order.
  collective(std::shared_ptr<comm_state> comm, collective_kind kind, std::source_location where);

  [[nodiscard]] std::size_t rank() const noexcept { return static_cast<std::size_t>(comm_->rank); }
  [[nodiscard]] std::size_t size() const noexcept { return static_cast<std::size_t>(comm_->size); }
  [[nodiscard]] collective_kind kind() const noexcept { return kind_; }

  // Ranks count modulo the size.
  [[nodiscard]] collective_send send(std::size_t to,
                                     std::span<const std::byte> data) const noexcept;
  [[nodiscard]] recv_op recv(std::size_t from, std::span<std::byte> data) const noexcept;
  [[nodiscard]] recv_message_op recv(std::size_t from) const noexcept;

  /// Fails this collective for a mistake that this rank has noticed.
  [[noreturn]] void refuse(std::string mistake);

  /// Call this in a `catch`. It tells the other ranks, and throws the collective's error.
  [[noreturn]] void abandon() const;

 private:
  std::shared_ptr<comm_state> comm_;
  collective_kind kind_;
  std::source_location where_;
  tag sequence_;
  std::string mistake_;
};

std::string_view name_of(collective_kind kind) noexcept;

}  // namespace cofab::detail
