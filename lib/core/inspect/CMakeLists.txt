target_sources(cofab_core PRIVATE
  answering.cpp
  census.cpp
  cycles.cpp
  endpoint.cpp
  findings.cpp
  inquiry.cpp
  inspect.cpp
  json.cpp
  observer.cpp
  process_status.cpp
  report.cpp
  report_text.cpp
  snapshot.cpp
  trace_file.cpp
  wording.cpp)
