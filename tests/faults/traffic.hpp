#pragma once

#include "support/checks.hpp"

namespace cofab::test {

// Rounds of every kind of operation, with all data stamped and checked. Unless `doomed` is -1, that
// rank may die at any moment. Nothing is cancelled then: each wait must end by itself, and messages
// between the others must still arrive.

/// Sends in each mode, wildcards and collectives, all at once.
task<> mixed_messages(comm world, std::uint64_t round, int doomed = -1);

/// Each kind of epoch, on a window that is allocated in even rounds and attached in odd ones.
task<> mixed_epochs(comm world, std::uint64_t round, int doomed = -1);

}  // namespace cofab::test
