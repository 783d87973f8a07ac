#pragma once

#include "fabric/bootstrap/directory.hpp"

namespace cofab::fabric {

/// The directory of `cofab run`, or null if that did not start this process.
std::unique_ptr<directory> find_cofab_run(reactor& events);

}  // namespace cofab::fabric
