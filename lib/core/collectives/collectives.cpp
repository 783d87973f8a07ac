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
  std::vector<detail::member> members = state->members;
  try {
    const std::uint32_t ours = detail::engine::of(*detail::current_worker()).new_context();
    std::vector<std::uint32_t> contexts(call.size());
    co_await detail::gather_from_all(call, fabric::bytes_of(ours),
                                     std::as_writable_bytes(std::span(contexts)));
    for (std::size_t rank = 0; rank < contexts.size(); ++rank) {
      members[rank].context = contexts[rank];
    }
  } catch (...) {
    call.abandon();
  }
  co_return comm(state->derive(state->rank, std::move(members)));
}

}  // namespace

task<> collectives::barrier(location where) const {
  return allgather_on(state_, collective_kind::barrier, {}, {}, where).in_order();
}

task<> collectives::allgather_bytes(detail::input in, std::span<std::byte> out,
                                    location where) const {
  return allgather_on(state_, collective_kind::allgather, std::move(in), out, where).in_order();
}

task<comm> collectives::dup(location where) const { return duplicate(state_, where).in_order(); }

}  // namespace cofab
