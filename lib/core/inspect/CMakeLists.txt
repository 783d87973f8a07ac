target_sources(cofab_core PRIVATE
  census.cpp
  cycles.cpp
  findings.cpp
  report.cpp
  report_text.cpp
  snapshot.cpp
  wording.cpp)
