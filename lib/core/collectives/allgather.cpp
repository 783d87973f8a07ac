#include "core/collectives/allgather.hpp"

#include "core/matching/stored_message.hpp"
#include "fabric/copy.hpp"

#include <cofab/when_all.hpp>

#include <fmt/core.h>

#include <algorithm>

namespace cofab::detail {
namespace {

/// Up to this size, parts ride along in the first rounds, at the price of extra copies.
constexpr std::size_t largest_riding_part = 2048;

/// Opens each message of the first rounds. Who talks to whom there depends on no argument, so ranks
/// that disagree still meet and notice.
using agreement = std::uint64_t;
constexpr unsigned kind_shift = 56;

void check_agreement(collective& call, std::size_t other_rank, agreement ours, fabric::bytes heard,
                     std::size_t expected_size) {
  agreement theirs = 0;
  fabric::copy_bytes(reinterpret_cast<std::byte*>(&theirs),
                     heard.first(std::min(heard.size(), sizeof theirs)));
  if (theirs != ours || heard.size() != expected_size) {
    constexpr agreement size_mask = (agreement{1} << kind_shift) - 1;
    call.refuse(fmt::format("rank {} started {} with {} bytes, but rank {} started {} with {}",
                            call.rank(), name_of(call.kind()), ours & size_mask, other_rank,
                            name_of(static_cast<collective_kind>(theirs >> kind_shift)),
                            theirs & size_mask));
  }
}

/// Each rank passes the parts on to the next, so every link carries each part once.
task<> pass_round_the_ring(const collective& call, std::span<std::byte> out, std::size_t part) {
  const std::size_t ranks = call.size();
  const auto part_of = [&](std::size_t rank) { return out.subspan(rank % ranks * part, part); };
  for (std::size_t owner = call.rank() + ranks; owner > call.rank() + 1; --owner) {
    co_await when_all(call.recv(call.rank() + ranks - 1, part_of(owner - 1)),
                      call.send(call.rank() + 1, part_of(owner)));
  }
}

}  // namespace

// Bruck's pattern: after the round at distance d, a rank has heard from the 2d ranks that follow
// it.
task<> gather_from_all(collective& call, std::span<const std::byte> in, std::span<std::byte> out) {
  const std::size_t ranks = call.size();
  if (out.size() != in.size() * ranks) {
    call.refuse(fmt::format("{} ranks give {} bytes each, but the output has {}", ranks, in.size(),
                            out.size()));
  }
  const agreement ours = static_cast<agreement>(call.kind()) << kind_shift | in.size();
  const std::size_t riding = in.size() <= largest_riding_part ? in.size() : 0;
  const stored_message_ptr scratch = stored_message::make({}, sizeof ours + riding * ranks);
  const std::span<std::byte> parts = scratch->payload().subspan(sizeof ours);
  std::memcpy(scratch->payload().data(), &ours, sizeof ours);
  fabric::copy_bytes(parts.data(), in.first(riding));

  for (std::size_t distance = 1; distance < ranks; distance *= 2) {
    const std::size_t length = sizeof ours + std::min(distance, ranks - distance) * riding;
    const std::size_t from = (call.rank() + distance) % ranks;
    const auto exchanged = co_await when_all(
        call.send(call.rank() + ranks - distance, scratch->payload().first(length)),
        call.recv(from));
    const fabric::bytes heard = std::get<1>(exchanged).bytes();
    check_agreement(call, from, ours, heard, length);
    fabric::copy_bytes(parts.data() + distance * riding, heard.subspan(sizeof ours));
  }

  if (riding == in.size()) {
    const std::size_t from_us_on = (ranks - call.rank()) * riding;
    fabric::copy_bytes(out.data() + call.rank() * riding, parts.first(from_us_on));
    fabric::copy_bytes(out.data(), parts.subspan(from_us_on));
  } else {
    std::memmove(out.data() + call.rank() * in.size(), in.data(), in.size());
    co_await pass_round_the_ring(call, out, in.size());
  }
}

}  // namespace cofab::detail
