cofab_layer(core
  comm.cpp
  comm_state.cpp
  engine/engine.cpp
  engine/failures.cpp
  engine/receiving.cpp
  engine/rendezvous.cpp
  engine/sending.cpp
  matching/match_index.cpp
  matching/posted_receives.cpp
  matching/stored_message.cpp
  matching/unexpected_messages.cpp
  message_op.cpp
  runtime.cpp
  settings.cpp)
target_link_libraries(cofab_core PUBLIC cofab_sched cofab_fabric)
add_subdirectory(collectives)
