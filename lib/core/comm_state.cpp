#include "core/engine/engine.hpp"

#include <cofab/detail/comm_state.hpp>

#include <algorithm>

namespace cofab::detail {
namespace {

auto peer_of_rank(const comm_state& comm) noexcept {
  return [&comm](int rank) { return comm.members[static_cast<std::size_t>(rank)].peer; };
}

}  // namespace

std::shared_ptr<comm_state> comm_state::derive(int own_rank, std::vector<member> all,
                                               std::source_location where) const {
  auto made = std::make_shared<comm_state>();
  made->home = home;
  made->runtime_lifetime = runtime_lifetime;
  made->connection = connection;
  made->made_at = where;
  made->rank = own_rank;
  made->size = static_cast<int>(all.size());
  made->context = all[static_cast<std::size_t>(own_rank)].context;
  made->members = std::move(all);
  for (std::uint32_t place = 0; place < made->members.size(); ++place) {
    // A faulty peer must not make a user's send pass for a collective's.
    made->members[place].context &= ~internal_context;
    if (made->members[place].peer != place) {
      made->displaced.push_back(static_cast<int>(place));
    }
  }
  std::ranges::sort(made->displaced, {}, peer_of_rank(*made));
  worker& here = *current_worker();
  engine::of(here).enrol(made, here);
  return made;
}

int comm_state::search_rank_of(std::uint32_t peer) const noexcept {
  const auto found = std::ranges::equal_range(displaced, peer, {}, peer_of_rank(*this));
  return found.empty() ? -1 : found.front();
}

}  // namespace cofab::detail
