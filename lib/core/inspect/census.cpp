#include "core/inspect/census.hpp"

#include "core/engine/collective_send.hpp"
#include "core/engine/engine.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace cofab::detail {
namespace {

constexpr std::uint32_t context_flags = internal_context | match_key::any_tag_bit;

void note_tag(std::vector<std::uint64_t>& tags, std::uint64_t tag) {
  constexpr std::size_t most_tags = 256;
  if (tags.size() < most_tags && std::ranges::find(tags, tag) == tags.end()) {
    tags.push_back(tag);
  }
}

void note_rank(std::vector<int>& sorted, int rank) {
  const auto place = std::ranges::lower_bound(sorted, rank);
  if (place == sorted.end() || *place != rank) {
    sorted.insert(place, rank);
  }
}

}  // namespace

source_line line_at(std::source_location where) { return {where.file_name(), where.line()}; }

void census::add_communicator(std::shared_ptr<const comm_state> comm) {
  communicator_state& added = state_.communicators.emplace_back(communicator_state{
      name_of(comm.get()), line_at(comm->made_at), {}, comm->collectives_started.load()});
  if (comm->context != 0) {
    for (const member& each : comm->members) {
      added.members.push_back(static_cast<int>(each.peer));
    }
  }
  const std::uint32_t context = comm->context;
  communicators_.emplace(context, std::move(comm));
}

// Each member has its own number for a communicator, so the first member's names it.
std::string census::name_of(const comm_state* comm) const {
  if (comm == nullptr) {
    return {};
  }
  const member first = comm->members.front();
  const char* const kind = (comm->context & extension_context) != 0 ? "window" : "communicator";
  return comm->context == 0 ? "world"
                            : fmt::format("{} {}.{}", kind, first.peer, first.context / 4);
}

const comm_state* census::communicator_with(std::uint32_t context) const noexcept {
  const auto found = communicators_.find(context & ~context_flags);
  return found != communicators_.end() ? found->second.get() : nullptr;
}

const comm_state* census::communicator_with(std::uint32_t context,
                                            std::uint32_t owner) const noexcept {
  for (const auto& [ours, comm] : communicators_) {
    const int rank = comm->rank_of(owner);
    if (rank >= 0 &&
        comm->members[static_cast<std::size_t>(rank)].context == (context & ~context_flags)) {
      return comm.get();
    }
  }
  return nullptr;
}

void census::add(const sighting& seen) {
  const auto [place, is_new] = operations_.try_emplace(
      {seen.name, seen.where.line(), seen.where.file_name(), seen.cause, seen.comm, seen.peer,
       seen.any_tag, seen.due.has_value(), seen.collective},
      state_.operations.size());
  pending_operation& entry =
      is_new ? state_.operations.emplace_back() : state_.operations[place->second];
  if (is_new) {
    entry.name = seen.name;
    entry.where = line_at(seen.where);
    entry.cause = seen.cause;
    entry.communicator = name_of(seen.comm);
    entry.peer = seen.peer;
    entry.any_source = seen.any_source;
    entry.any_tag = seen.any_tag;
    entry.collective = seen.collective;
    entry.due = seen.due;
  } else if (!seen.collective && seen.cause != awaited::collective) {
    ++entry.count;
  }
  entry.age = std::max(entry.age, seen.age);
  entry.due = std::min(entry.due, seen.due);
  entry.bytes += seen.bytes;
  if (seen.tag) {
    note_tag(entry.tags, *seen.tag);
  }
  for (const int rank : seen.waits_for) {
    note_rank(entry.waits_for, rank);
  }
}

void census::add(const message_op& op, awaited cause, std::uint32_t other, duration age) {
  using kind = message_op::kind;
  sighting seen{detail::name_of(op), op.where, cause, age};
  if (other != match_key::any_peer) {
    seen.waits_for = {static_cast<int>(other)};
  }
  if (op.lookup == message_op::manner::watching) {
    return add({seen.name, op.where, awaited::failure, seen.age});
  }
  if (const collective_call* const call = collective_of(op)) {
    seen.name = call->name;
    seen.cause = cause == awaited::transfer ? cause : awaited::collective;
    seen.comm = call->comm;
    seen.collective = op.key.tag < first_shrink ? std::optional(op.key.tag + 1) : std::nullopt;
    return add(seen);
  }
  if ((op.key.context & internal_context) != 0) {
    return;
  }

  const bool receives = op.what >= kind::recv;
  seen.comm =
      receives ? communicator_with(op.key.context) : communicator_with(op.key.context, op.key.peer);
  seen.any_source = other == match_key::any_peer;
  if (!seen.any_source) {
    seen.peer = static_cast<int>(other);
  } else if (seen.comm != nullptr && seen.comm->size == 2) {
    seen.waits_for = {static_cast<int>(seen.comm->members[seen.comm->rank == 0 ? 1 : 0].peer)};
  }
  if (receives || op.what <= kind::buffered_copy) {
    seen.any_tag = (op.key.context & match_key::any_tag_bit) != 0;
    seen.tag = seen.any_tag ? std::nullopt : std::optional(op.key.tag);
    if ((op.key.context & extension_context) != 0) {
      seen.name = receives ? "wait_notify" : "put_notify";
    } else {
      seen.bytes = op.size;
    }
  }
  add(seen);
}

void census::add_unclaimed(const match_key& key, std::size_t count, std::size_t size) {
  // Those of a collective that is under way here are only early.
  const comm_state* const comm = communicator_with(key.context);
  if ((key.context & internal_context) != 0 &&
      (key.tag >= first_shrink ||
       (comm != nullptr && key.tag < comm->collectives_started.load()))) {
    return;
  }
  const auto [place, is_new] =
      unclaimed_.try_emplace({key.peer, key.context}, state_.unclaimed.size());
  unclaimed_message& entry =
      is_new ? state_.unclaimed.emplace_back() : state_.unclaimed[place->second];
  if (is_new) {
    entry.source = static_cast<int>(key.peer);
    entry.communicator = name_of(comm);
    entry.for_collective = (key.context & internal_context) != 0;
  }
  note_tag(entry.tags, key.tag + (entry.for_collective ? 1 : 0));
  entry.count += count;
  // Only the program's own messages have a size that it would know.
  entry.bytes += (key.context & (internal_context | extension_context)) == 0 ? size : 0;
}

}  // namespace cofab::detail
