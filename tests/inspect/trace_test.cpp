#include "inspect/support.hpp"

#include <nlohmann/json.hpp>

#include <map>

namespace cofab::test::patients {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

/// A folder for a trace, which does not exist yet.
struct trace_folder {
  [[nodiscard]] std::string setting() const { return "COFAB_TRACE=" + path.string(); }
  [[nodiscard]] outcome merge() const {
    return run_process({{COFAB_COMMAND, "merge-trace", path}});
  }

  /// In the order that a viewer takes them.
  [[nodiscard]] std::vector<json> events() const {
    const json trace = json::parse(std::ifstream(path / "trace.json"));
    std::multimap<double, const json*> by_time;
    for (const json& each : trace.at("traceEvents")) {
      by_time.emplace(each.value("ts", 0.0), &each);
    }
    std::vector<json> all;
    all.reserve(by_time.size());
    for (const auto& each : by_time) {
      all.push_back(*each.second);
    }
    return all;
  }

  launcher::scratch parent;
  fs::path path = fs::path(parent.file("plain", "")).parent_path() / "a b" / "trace";
};

std::vector<json> named(std::vector<json> events, const std::string& phase,
                        const std::string& name) {
  std::erase_if(events, [&](const json& each) {
    return each["ph"] != phase || !contains(each.value("name", ""), name);
  });
  return events;
}

void check_all_end(const std::vector<json>& events) {
  std::map<std::string, int> open;
  for (const json& each : events) {
    const std::string phase = each["ph"];
    if (phase == "B" || phase == "E") {
      REQUIRE((open[each["tid"].dump()] += phase == "B" ? 1 : -1) >= 0);
    } else if (phase == "b" || phase == "e") {
      const json span{each["pid"], each["cat"], each["name"], each["id2"]["local"]};
      const int count = open[span.dump()] += phase == "b" ? 1 : -1;
      REQUIRE_MESSAGE((count == 0 || count == 1), each.dump());
    }
  }
  for (const auto& each : open) {
    CHECK_MESSAGE(each.second == 0, each.first);
  }
}

/// Returns how many arrows lead from one marked line to another.
int check_arrows(const std::vector<json>& events) {
  std::map<std::string, json> under_way;
  int marked = 0;
  const int send_line = line_of("traced send");
  const int receive_line = line_of("traced receive");
  for (const json& each : named(events, "X", "")) {
    if (each.contains("flow_out")) {
      REQUIRE(under_way.emplace(each["bind_id"], each["args"]).second);
      continue;
    }
    const auto start = under_way.extract(each["bind_id"]);
    REQUIRE_MESSAGE(!start.empty(), each.dump());
    const json& sent = start.mapped();
    const json& received = each["args"];
    CHECK(sent["to"] != received["from"]);
    CHECK(sent["bytes"] == received["bytes"]);
    CHECK(sent.value("tag", -1) == received.value("tag", -1));
    marked += sent["line"] == send_line && received["line"] == receive_line ? 1 : 0;
  }
  CHECK(under_way.empty());
  return marked;
}

TEST_CASE("a trace has tasks, operations, epochs, stalls and an arrow for each message") {
  const trace_folder folder;
  require_success(run_process(launch("varied", 2, {}, {folder.setting()})));
  CHECK(json::accept(std::ifstream(folder.path / "rank-1.json")));
  require_success(folder.merge());
  const std::vector<json> events = folder.events();
  check_all_end(events);
  CHECK(check_arrows(events) == 6);

  CHECK(named(events, "M", "process_name").at(1)["args"]["name"] == "rank 1");
  CHECK(named(events, "B", "receive_late(").size() >= 307);
  CHECK_FALSE(named(events, "B", "asleep").empty());
  CHECK(named(events, "b", "send").size() == 307);
  CHECK(named(events, "b", "barrier").size() == 14);
  CHECK(named(events, "b", "put").size() == 2);
  CHECK(named(events, "b", "stall").at(0)["args"]["peer"] == 1);
  CHECK(named(events, "b", "lock epoch").at(0)["args"]["line"] == line_of("traced lock"));
  CHECK(named(events, "e", "recv").back()["args"].contains("error"));
}

TEST_CASE("a message that comes before its receiver's trace begins has its arrow too") {
  const trace_folder folder;
  // Opening a pipe holds rank 1 back, while its other workers already serve rank 0.
  const std::string script =
      R"(mkdir -p "$COFAB_TRACE"; slow="$COFAB_TRACE/rank-1.json"; mkfifo "$slow"; "$@" &)"
      R"( sleep 0.2; cat "$slow" >"$slow.copy"; wait $! && mv "$slow.copy" "$slow")";
  require_success(run_process(
      launcher::in_shell(script, launch("varied", 2, {}, {folder.setting(), "COFAB_WORKERS=4"}))));
  require_success(folder.merge());
  CHECK(check_arrows(folder.events()) == 6);
}

TEST_CASE("the trace of a job that was killed shows what it waited for") {
  const trace_folder folder;
  require_success(run_process(launch("flood", 2, {}, {folder.setting(), "COFAB_TRACE_LIMIT=1"})));
  CHECK(fs::file_size(folder.path / "rank-1.json") <= 1 << 20);
  CHECK(json::parse(std::ifstream(folder.path / "rank-1.json")).end()[-2]["name"] ==
        "the trace has reached its limit");

  CHECK(run_process(launch("odd_name", 1, {"--hang-timeout", "0.1"}, {folder.setting()})).status ==
        124);
  std::ofstream(folder.path / "rank-0.json", std::ios::app) << R"({"ph":"B","pi)";
  const outcome merged = folder.merge();
  CHECK(merged.status == 0);
  check_says(merged.err, "left out 1 of the files, which are of earlier jobs");
  const std::vector<json> events = folder.events();
  CHECK(named(events, "b", "recv").at(0)["args"]["file"] == "a \"b\"\\c\td.cpp");
  CHECK(named(events, "e", "recv").empty());
}

TEST_CASE("a task that calls exit loses no event, and an empty file spoils no merge") {
  const trace_folder folder;
  // A leak check would count the runtime that `exit` leaves behind.
  require_success(
      run_process(launch("exits", 1, {}, {folder.setting(), "LSAN_OPTIONS=detect_leaks=0"})));
  std::ofstream(folder.path / "rank-1.json").close();
  const outcome merged = folder.merge();
  CHECK(merged.status == 0);
  check_says(merged.err, "left out *rank-1.json, which is no trace of a rank");
  CHECK(named(folder.events(), "b", "barrier").at(0)["args"]["line"] == line_of("before the exit"));
}

TEST_CASE("merging puts hosts on one clock") {
  const trace_folder folder;
  fs::create_directories(folder.path);
  // Each has an event 5 us after its host booted. Ranks read one clock's offset a little apart.
  for (int rank = 0;
       const auto& [host, offset] : {std::pair("a", 9000), {"a", 9007}, {"b", 2000}}) {
    const json about{
        {"job", "1"}, {"rank", rank}, {"host", host}, {"started", 1}, {"clock_offset", offset}};
    std::ofstream(folder.path / ("rank-" + std::to_string(rank) + ".json"))
        << "[\n"
        << json{{"ph", "M"}, {"args", about}} << ",\n"
        << json{{"ph", "i"}, {"pid", rank}, {"ts", 5}} << ",\n";
    ++rank;
  }
  require_success(folder.merge());
  std::vector<std::pair<int, double>> times;
  for (const json& each : named(folder.events(), "i", "")) {
    times.emplace_back(each["pid"], each["ts"]);
  }
  CHECK(times == std::vector<std::pair<int, double>>{{2, 5}, {0, 12}, {1, 12}});
}

TEST_CASE("what cannot be traced or merged is refused") {
  const trace_folder folder;
  check_says(folder.merge().err, "cannot read *: No such file or directory");
  fs::create_directories(folder.path);
  check_says(folder.merge().err, "holds no rank-N.json");

  const fs::path first = folder.path / "rank-0.json";
  std::ofstream(first) << "hello";
  const outcome nothing_left = folder.merge();
  CHECK(nothing_left.status == 1);
  check_says(nothing_left.err, "rank-0.json, which is no trace of a rank");
  check_error(outcome_of([&] { const runtime refused({.trace = first}); }), errc::invalid_argument,
              -1, "COFAB_TRACE");

  {
    const runtime traced({.trace = folder.path});
  }
  const outcome ended = run_process({{COFAB_COMMAND, "merge-trace", folder.path, "-o", first}});
  CHECK(ended.status == 1);
  check_says(ended.err, "is one of the files to merge");
  CHECK(json::accept(std::ifstream(first)));
}

}  // namespace
}  // namespace cofab::test::patients
