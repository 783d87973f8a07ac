#pragma once

#include "core/collectives/collective.hpp"

namespace cofab::detail {

/// The steps of an allgather. With no data it is a barrier.
task<> gather_from_all(collective& call, std::span<const std::byte> in, std::span<std::byte> out);

}  // namespace cofab::detail
