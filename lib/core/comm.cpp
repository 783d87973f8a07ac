#include "core/collectives/allgather.hpp"
#include "core/engine/engine.hpp"

#include <cofab/comm.hpp>

namespace cofab {
namespace {

using detail::collective;
using detail::collective_kind;
using state_ptr = std::shared_ptr<detail::comm_state>;

task<> allgather_on(state_ptr state, collective_kind kind, detail::input in,
                    std::span<std::byte> out, std::source_location where) {
  collective call(std::move(state), kind, where);
  try {
    co_await detail::gather_from_all(call, in.bytes, out);
  } catch (...) {
    call.abandon();
  }
}

task<comm> duplicate(state_ptr state, std::source_location where) {
  collective call(state, collective_kind::dup, where);
  auto copy = std::make_shared<detail::comm_state>();
  try {
    copy->home = state->home;
    copy->runtime_lifetime = state->runtime_lifetime;
    copy->rank = state->rank;
    copy->size = state->size;
    copy->context = detail::engine::of(*detail::current_worker()).new_context();
    std::vector<std::uint32_t> contexts(call.size());
    co_await detail::gather_from_all(call, fabric::bytes_of(copy->context),
                                     std::as_writable_bytes(std::span(contexts)));
    copy->members = state->members;
    for (std::size_t rank = 0; rank < contexts.size(); ++rank) {
      copy->members[rank].context = contexts[rank];
    }
  } catch (...) {
    call.abandon();
  }
  co_return comm(std::move(copy));
}

}  // namespace

comm::comm() noexcept {
  static detail::comm_state nobody;
  state_ = state_ptr(state_ptr(), &nobody);
}

std::string comm::transport(int peer) const {
  detail::worker* const here = detail::current_worker();
  if (here == nullptr || &here->owner() != state_->home || peer < 0 || peer >= size()) {
    throw error(errc::invalid_argument, "transport needs a rank, and to be called from a task",
                peer);
  }
  return detail::engine::of(*here).describe_link(
      state_->members[static_cast<std::size_t>(peer)].peer, *here);
}

task<> comm::barrier(location where) const {
  return allgather_on(state_, collective_kind::barrier, {}, {}, where).in_order();
}

task<> comm::allgather_bytes(detail::input in, std::span<std::byte> out, location where) const {
  return allgather_on(state_, collective_kind::allgather, std::move(in), out, where).in_order();
}

task<comm> comm::dup(location where) const { return duplicate(state_, where).in_order(); }

}  // namespace cofab
