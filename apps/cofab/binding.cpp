#include "binding.hpp"

#include <cofab/error.hpp>
#include <cofab/options.hpp>

#include <hwloc.h>

#include <cstdlib>
#include <memory>

namespace cofab::command {
namespace {

using topology = std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)>;
using bitmap = std::unique_ptr<hwloc_bitmap_s, decltype(&hwloc_bitmap_free)>;

bitmap empty_bitmap() { return {hwloc_bitmap_alloc(), hwloc_bitmap_free}; }

// A bad value counts as 1 here. The library refuses it, with a better message.
std::size_t workers_per_rank() {
  try {
    return static_cast<std::size_t>(detail::default_workers());
  } catch (const error&) {
    return 1;
  }
}

/// Discovers only cores and their order: plugins, devices and caches take far longer than a launch.
topology load_topology() {
  ::setenv("HWLOC_PLUGINS_PATH", "", 1);
  hwloc_topology_t created = nullptr;
  if (hwloc_topology_init(&created) != 0) {
    return {nullptr, hwloc_topology_destroy};
  }
  topology machine(created, hwloc_topology_destroy);
  hwloc_topology_set_all_types_filter(created, HWLOC_TYPE_FILTER_KEEP_NONE);
  hwloc_topology_set_type_filter(created, HWLOC_OBJ_PACKAGE, HWLOC_TYPE_FILTER_KEEP_ALL);
  hwloc_topology_set_type_filter(created, HWLOC_OBJ_CORE, HWLOC_TYPE_FILTER_KEEP_ALL);
  // The x86 backend visits every processor in turn, and waits for those that are busy.
  hwloc_topology_set_components(created, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
  if (hwloc_topology_load(created) != 0) {
    machine.reset();
  }
  return machine;
}

/// The hardware threads that this process may use, core by core, with neighbours adjacent.
std::vector<bitmap> allowed_cores() {
  std::vector<bitmap> cores;
  const topology machine = load_topology();
  const bitmap allowed = empty_bitmap();
  if (!machine || hwloc_get_cpubind(machine.get(), allowed.get(), HWLOC_CPUBIND_THREAD) != 0) {
    return cores;
  }
  const int depth = hwloc_get_type_or_below_depth(machine.get(), HWLOC_OBJ_CORE);
  for (hwloc_obj_t core = hwloc_get_obj_by_depth(machine.get(), depth, 0); core != nullptr;
       core = core->next_cousin) {
    bitmap threads = empty_bitmap();
    hwloc_bitmap_and(threads.get(), core->cpuset, allowed.get());
    if (hwloc_bitmap_iszero(threads.get()) == 0) {
      cores.push_back(std::move(threads));
    }
  }
  return cores;
}

cpu_mask to_mask(const bitmap& threads) {
  cpu_mask mask(static_cast<std::size_t>(hwloc_bitmap_nr_ulongs(threads.get())));
  hwloc_bitmap_to_ulongs(threads.get(), static_cast<unsigned>(mask.size()), mask.data());
  return mask;
}

}  // namespace

std::vector<cpu_mask> share_cores(int ranks) {
  std::vector<cpu_mask> masks(static_cast<std::size_t>(ranks));
  if (ranks == 1) {
    return masks;  // It inherits them all.
  }
  const std::vector<bitmap> cores = allowed_cores();
  const std::size_t share = cores.size() / masks.size();
  if (share < workers_per_rank()) {
    return masks;
  }
  for (std::size_t rank = 0; rank < masks.size(); ++rank) {
    const bitmap threads = empty_bitmap();
    for (std::size_t core = rank * share; core < (rank + 1) * share; ++core) {
      hwloc_bitmap_or(threads.get(), threads.get(), cores[core].get());
    }
    masks[rank] = to_mask(threads);
  }
  return masks;
}

}  // namespace cofab::command
