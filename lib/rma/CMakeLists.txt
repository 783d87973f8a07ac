cofab_layer(rma
  atomics.cpp
  describing.cpp
  epochs.cpp
  fence.cpp
  group.cpp
  layout.cpp
  lock_agent.cpp
  locks.cpp
  route.cpp
  route_access.cpp
  route_as_origin.cpp
  route_as_target.cpp
  window.cpp
  window_memory.cpp
  window_op.cpp
  window_service.cpp
  window_state.cpp)
target_link_libraries(cofab_rma PUBLIC cofab_core PRIVATE cofab_fabric)
# One operation passes through most of these files, so they gain from inlining across each other.
set_target_properties(cofab_rma PROPERTIES UNITY_BUILD ${COFAB_UNITY} UNITY_BUILD_BATCH_SIZE 0)
set_source_files_properties(atomics.cpp describing.cpp group.cpp layout.cpp window.cpp window_memory.cpp PROPERTIES
  SKIP_UNITY_BUILD_INCLUSION ON)
