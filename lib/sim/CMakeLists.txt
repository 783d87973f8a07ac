cofab_layer(sim
  cluster.cpp
  node.cpp
  process.cpp
  report.cpp
  sim_link.cpp
  simulate.cpp)
target_link_libraries(cofab_sim PUBLIC cofab_rma PRIVATE cofab_fabric)
