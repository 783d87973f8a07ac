target_sources(cofab_core PRIVATE
  allgather.cpp
  broadcast.cpp
  bulk.cpp
  collective.cpp
  partition.cpp
  reductions.cpp
  routing.cpp
  shrink.cpp
  signature.cpp)
