# These run on one thread.
if(CMAKE_CXX_FLAGS MATCHES sanitize=thread)
  return()
endif()

cofab_suite(sim/simulate SLOW_ON host WORKERS 1)
cofab_suite(sim/programs SLOW_ON host WORKERS 1)
if(NOT COFAB_TEST_ONLY OR sim/programs MATCHES "${COFAB_TEST_ONLY}")
  target_sources(cofab_tests PRIVATE
    sim/collective_player.cpp
    sim/epoch_player.cpp
    sim/exchange_player.cpp
    sim/ledger.cpp
    sim/program.cpp)
endif()
if(CMAKE_CXX_FLAGS MATCHES sanitize AND TEST sim/programs:host:w1)
  set_property(TEST sim/programs:host:w1 APPEND PROPERTY ENVIRONMENT COFAB_TEST_SEEDS=1000)
endif()
