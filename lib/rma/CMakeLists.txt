cofab_layer(rma
  atomics.cpp
  epochs.cpp
  fence.cpp
  group.cpp
  layout.cpp
  lock_agent.cpp
  locks.cpp
  route.cpp
  route_as_origin.cpp
  route_as_target.cpp
  window.cpp
  window_memory.cpp
  window_op.cpp
  window_service.cpp
  window_state.cpp)
target_link_libraries(cofab_rma PUBLIC cofab_core PRIVATE cofab_fabric)
