target_sources(cofab_core PRIVATE service.cpp service_desk.cpp)
