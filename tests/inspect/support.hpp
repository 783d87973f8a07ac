#pragma once

#include "apps/launcher_support.hpp"
#include "support/checks.hpp"

#include <fnmatch.h>

namespace cofab::test::patients {

/// `cofab run` with one of the programs in patients.cpp.
inline command launch(const std::string& name, int ranks, launcher::strings options = {},
                      const launcher::strings& environment = {}) {
  options.insert(options.end(), {"--bind", "none"});
  command what = launcher::cofab_run(ranks, options, {COFAB_PATIENTS, name});
  what.environment = environment;
  return what;
}

/// The number of the line of patients.cpp that is marked with `name`.
inline int line_of(const std::string& name) {
  std::ifstream source(COFAB_PATIENTS_SOURCE);
  int number = 1;
  for (std::string line; std::getline(source, line); ++number) {
    if (contains(line, "// [" + name + "]")) {
      return number;
    }
  }
  FAIL("no line is marked " << name);
  return 0;
}

/// Checks that `text` has `pattern`, in which {name} stands for a marked line and * for anything
/// within a line.
inline void check_says(const std::string& text, const std::string& pattern) {
  std::string wanted = "*" + pattern + "*";
  for (std::size_t start = 0; (start = wanted.find('{')) != std::string::npos;) {
    const std::size_t length = wanted.find('}') - start;
    const std::string line = std::to_string(line_of(wanted.substr(start + 1, length - 1)));
    wanted.replace(start, length + 1, "*patients.cpp:" + line);
  }
  const bool found =
      std::ranges::any_of(launcher::sorted_lines(text), [&](const std::string& line) {
        return ::fnmatch(wanted.c_str(), line.c_str(), FNM_NOESCAPE) == 0;
      });
  CHECK_MESSAGE(found, wanted << " is not in\n" << text);
}

}  // namespace cofab::test::patients
