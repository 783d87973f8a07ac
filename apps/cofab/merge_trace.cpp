#include "merge_trace.hpp"

#include "core/inspect/wording.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <optional>

namespace cofab::command {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

/// What the first event of a rank's file says. Its times are in nanoseconds.
struct rank_file {
  fs::path path;
  std::string job;
  std::string host;
  int rank;
  std::int64_t started;
  /// From the times in the file to those of the calendar.
  std::int64_t clock_offset;
};

std::string_view without_comma(std::string_view line) {
  line.remove_suffix(line.ends_with(',') ? 1 : 0);
  return line;
}

/// Nothing if it has none, as when its rank was killed at once or the disk was full.
std::optional<rank_file> read_heading(const fs::path& path) {
  std::ifstream in(path);
  if (!in) {
    throw std::system_error(errno, std::generic_category(), "cannot read " + path.string());
  }
  std::string line;
  std::getline(std::getline(in, line), line);
  try {
    const json about = json::parse(without_comma(line)).at("args");
    return rank_file{path,
                     about.at("job"),
                     about.at("host"),
                     about.at("rank"),
                     about.at("started"),
                     about.at("clock_offset")};
  } catch (const json::exception&) {
    return std::nullopt;
  }
}

/// The files of the latest job. An earlier one may have had more ranks.
std::vector<rank_file> find_rank_files(const fs::path& directory) {
  std::vector<rank_file> files;
  std::error_code problem;
  for (const fs::directory_entry& each : fs::directory_iterator(directory, problem)) {
    const std::string name = each.path().filename();
    if (!name.starts_with("rank-") || !name.ends_with(".json")) {
      continue;
    }
    if (std::optional<rank_file> file = read_heading(each.path())) {
      files.push_back(std::move(*file));
    } else {
      fmt::print(stderr, "cofab: left out {}, which is no trace of a rank\n", each.path().string());
    }
  }
  if (problem) {
    throw std::system_error(problem, "cannot read " + directory.string());
  }
  if (files.empty()) {
    throw std::runtime_error(directory.string() +
                             " holds no rank-N.json with a trace; set COFAB_TRACE to it");
  }
  const std::string latest = std::ranges::max(files, {}, &rank_file::started).job;
  if (const std::size_t others =
          std::erase_if(files, [&](const rank_file& each) { return each.job != latest; })) {
    fmt::print(stderr, "cofab: left out {} of the files, which are of earlier jobs\n", others);
  }
  std::ranges::sort(files, {}, &rank_file::rank);
  return files;
}

/// Copies the events a line at a time, later by `shift` nanoseconds. Returns the total so far.
std::size_t copy_events(const rank_file& file, std::int64_t shift, std::ostream& out,
                        std::size_t count) {
  std::ifstream in(file.path);
  std::size_t number = 0;
  for (std::string line; std::getline(in, line);) {
    ++number;
    const std::string_view text = without_comma(line);
    if (text == "[" || text == "]") {
      continue;
    }
    if (!text.starts_with('{') || !json::accept(text)) {
      // A rank that is killed, or still runs, may have written part of its last line.
      if (in.eof()) {
        break;
      }
      throw std::runtime_error(
          fmt::format("line {} of {} is no event", number, file.path.string()));
    }
    out << (count++ == 0 ? "" : ",\n");
    if (shift == 0) {
      out << text;
      continue;
    }
    json event = json::parse(text);
    if (const auto time = event.find("ts"); time != event.end()) {
      *time = time->get<double>() + static_cast<double>(shift) / 1000;
    }
    out << event;
  }
  return count;
}

}  // namespace

int merge_trace(const std::string& directory, const std::string& output) {
  const std::vector<rank_file> files = find_rank_files(directory);
  const fs::path target = output.empty() ? fs::path(directory) / "trace.json" : fs::path(output);

  // Ranks on one host have one clock. That of the host that booted first keeps times positive.
  std::map<std::string, std::int64_t> offsets;
  std::int64_t least = files.front().clock_offset;
  for (const rank_file& each : files) {
    std::error_code missing;
    if (fs::equivalent(each.path, target, missing)) {
      throw std::runtime_error(target.string() + " is one of the files to merge");
    }
    least = std::min(least, offsets.try_emplace(each.host, each.clock_offset).first->second);
  }

  std::ofstream out(target);
  out << "{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n";
  std::size_t count = 0;
  for (const rank_file& each : files) {
    count = out ? copy_events(each, offsets[each.host] - least, out, count) : count;
  }
  if (!(out << "\n]}\n" << std::flush)) {
    throw std::system_error(errno, std::generic_category(), "cannot write " + target.string());
  }
  fmt::print("{}: {} events of {}\n", target.string(), count,
             detail::wording::amount(files.size(), "rank"));
  return EXIT_SUCCESS;
}

}  // namespace cofab::command
