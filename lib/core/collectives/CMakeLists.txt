target_sources(cofab_core PRIVATE
  allgather.cpp
  collective.cpp
  collectives.cpp)
