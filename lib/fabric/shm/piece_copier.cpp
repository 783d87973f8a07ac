#include "fabric/shm/piece_copier.hpp"

#include <algorithm>

namespace cofab::fabric::shm {
namespace {

// `pieces_taken` holds, from the top: the generation, whether the message is claimed, and how many
// pieces are taken from the front and from the back. It is 0 once withdrawn.
constexpr unsigned count_bits = 20;
constexpr std::uint64_t count_mask = (1U << count_bits) - 1;
constexpr std::uint64_t one_from_back = 1;
constexpr std::uint64_t one_from_front = one_from_back << count_bits;
constexpr std::uint64_t claimed_bit = one_from_front << count_bits;

/// Added to `pieces_done` along with a piece that could not be copied.
constexpr std::uint64_t one_failure = std::uint64_t{1} << 32;

/// Large enough to dwarf the system call, and small enough to keep other work waiting briefly.
constexpr std::size_t largest_piece = std::size_t{2} << 20;
constexpr std::size_t page_size = 4096;

constexpr std::uint64_t offered(transfer_id id) {
  return (std::uint64_t{id.generation} * 2 + 1) * (claimed_bit * 2);
}

constexpr std::size_t divide_up(std::size_t total, std::size_t part) {
  return (total + part - 1) / part;
}

constexpr std::size_t piece_size(std::size_t size) {
  const std::size_t pairs = divide_up(size, 2 * largest_piece);
  return divide_up(size, 2 * pairs * page_size) * page_size;
}

}  // namespace

bool piece_copier::offer(transfer_id id, std::size_t size) noexcept {
  if (id.index >= ours_.size() || size / largest_piece + 2 >= count_mask) {
    return false;
  }
  ours_[id.index].pieces_done.store(0, std::memory_order_relaxed);
  ours_[id.index].pieces_taken.store(offered(id), std::memory_order_release);
  return true;
}

bool piece_copier::withdraw(transfer_id id) noexcept {
  std::uint64_t expected = offered(id);
  return ours_[id.index].pieces_taken.compare_exchange_strong(expected, 0);
}

bool piece_copier::claim(transfer_id id) noexcept {
  std::uint64_t expected = offered(id);
  return id.index < theirs_.size() &&
         theirs_[id.index].pieces_taken.compare_exchange_strong(expected, expected | claimed_bit);
}

shared_copier::progress piece_copier::copy_piece(role side, transfer_id id,
                                                 std::span<std::byte> local,
                                                 std::uint64_t remote) noexcept {
  const bool receiving = side == role::receiver;
  if (!receiving && !permitted_) {
    return progress::peer_last;
  }
  copy_slot& slot = (receiving ? theirs_ : ours_)[id.index];
  const std::size_t piece = piece_size(local.size());
  const std::size_t count = divide_up(local.size(), piece);

  std::uint64_t taken = slot.pieces_taken.load();
  std::size_t front = 0;
  std::size_t back = 0;
  do {
    front = (taken >> count_bits) & count_mask;
    back = taken & count_mask;
    if ((taken & ~(claimed_bit - 1)) != (offered(id) | claimed_bit) || front + back >= count) {
      return progress::peer_last;
    }
  } while (!slot.pieces_taken.compare_exchange_weak(
      taken, taken + (receiving ? one_from_front : one_from_back)));

  const std::size_t offset = (receiving ? front : count - 1 - back) * piece;
  const bool copied =
      permitted_ &&
      copy(side, local.subspan(offset, std::min(piece, local.size() - offset)), remote + offset);
  const std::uint64_t done = slot.pieces_done += copied ? 1 : 1 + one_failure;
  if (done % one_failure != count) {
    return progress::more;
  }
  return done < one_failure ? progress::finished : progress::failed;
}

}  // namespace cofab::fabric::shm
