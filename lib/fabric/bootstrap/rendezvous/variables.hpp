#pragma once

#include "fabric/bootstrap/directory.hpp"

namespace cofab::fabric::rendezvous {

/// Whether the variables are meant for this process, and not inherited from outside its launcher.
bool is_asked_for();

/// Whether so many are set that a process with no other launcher must not quietly run alone.
bool is_attempted();

/// Blocks until every rank has come. Gives null for a job of one.
std::unique_ptr<directory> join(reactor& events, const network_settings& settings);

}  // namespace cofab::fabric::rendezvous
