#pragma once

#include "fabric/bootstrap/directory.hpp"

namespace cofab::fabric::rendezvous {

/// Whether RANK and WORLD_SIZE are both set.
bool is_described();

/// Whether they are certainly meant for this process, and not inherited from outside its launcher.
bool is_asked_for();

/// Blocks until every rank has come. Gives null for a job of one.
std::unique_ptr<directory> join(reactor& events, const network_settings& settings);

}  // namespace cofab::fabric::rendezvous
