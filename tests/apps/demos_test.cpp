#include "apps/launcher_support.hpp"
#include "bfs/validation.hpp"
#include "support/checks.hpp"

#include <png.h>

#include <array>

namespace cofab::test {
namespace {

using launcher::strings;

std::string output_of(int ranks, const std::string& program, strings options) {
  options.insert(options.begin(), program);
  const outcome ended = run_process(launcher::cofab_run(ranks, {}, options));
  require_success(ended);
  return ended.out;
}

/// The rest of the first line that has `label`.
std::string after(const std::string& label, const std::string& text) {
  const std::size_t at = text.find(label);
  REQUIRE_MESSAGE(at != std::string::npos, label, " is not in ", text);
  const std::size_t start = at + label.size();
  return text.substr(start, text.find('\n', start) - start);
}

/// Marks a test to which the transport makes no difference.
doctest::skip on_one_variant() { return {expected_transport() != "shared memory"}; }

std::string heat(int ranks, int rows, int columns, int steps, const std::string& picture = "") {
  return output_of(ranks, COFAB_HEAT,
                   {"--rows", std::to_string(rows), "--columns", std::to_string(columns), "--steps",
                    std::to_string(steps), "--check", "--picture", picture});
}

TEST_CASE("the heat demo gives the serial field on any number of ranks") {
  struct shape {
    int ranks, rows, columns;
  };
  // Uneven strips; strips of one row, and ranks without any; rows too long for a frame.
  for (const shape each : {shape{3, 20, 58}, shape{5, 3, 29}, shape{2, 5, 16'384}}) {
    const std::string parallel = heat(each.ranks, each.rows, each.columns, 25);
    CHECK(contains(parallel, "the same as a serial run"));
    CHECK(contains(parallel, "100%  step 25 "));
    CHECK(contains(parallel, " 48%  step 12 "));
  }
}

TEST_CASE("the heat demo's checksum follows the field and not the ranks" * on_one_variant()) {
  const std::string serial = after("checksum", heat(1, 20, 58, 10));
  CHECK(after("checksum", heat(4, 20, 58, 10)) == serial);
  CHECK(after("checksum", heat(1, 20, 58, 11)) != serial);
}

TEST_CASE("the heat demo conserves heat, and loses it at the rim" * on_one_variant()) {
  // The stamp is 20 cells from the rim.
  const std::string before = heat(1, 100, 290, 0);
  const std::string later = heat(1, 100, 290, 19);
  CHECK(after("mean", later) == after("mean", before));
  CHECK(std::stod(after("hottest", before)) == 1000);
  CHECK(std::stod(after("hottest", later)) < 1000);

  // This plate has one hot cell, which in a step gives a fifth of its excess to each of four sides.
  CHECK(std::stod(after("hottest", heat(1, 1, 1, 0))) == 1000);
  CHECK(std::stod(after("hottest", heat(1, 1, 1, 1))) == 20 + 980 / 5);
}

TEST_CASE("the heat demo draws its field" * on_one_variant()) {
  const launcher::scratch folder;
  const std::string path = folder.file("heat.png", "");
  heat(2, 10, 29, 0, path);

  png_image image{};
  image.version = PNG_IMAGE_VERSION;
  REQUIRE(png_image_begin_read_from_file(&image, path.c_str()) != 0);
  REQUIRE(image.width == 29);
  REQUIRE(image.height == 10);
  image.format = PNG_FORMAT_GRAY;
  std::array<std::array<std::uint8_t, 29>, 10> pixels{};
  REQUIRE(png_image_finish_read(&image, nullptr, pixels.data(), 0, nullptr) != 0);

  std::string line;
  for (const std::uint8_t grey : pixels[7]) {
    line += grey > 127 ? '#' : ' ';
  }
  CHECK(line == "    ###  ##   #    ### ###   ");
}

/// The lines that describe the trees, without their times.
strings trees_in(const std::string& output) {
  strings trees;
  for (const std::string& line : launcher::sorted_lines(output)) {
    if (contains(line, " ms ")) {
      trees.push_back(
          line.substr(0, std::string_view("    root  levels  vertices      edges").size()));
    }
  }
  return trees;
}

TEST_CASE("the search demo finds valid trees of the same size on any number of ranks") {
  const strings options{"--scale", "11", "--searches", "3", "--seed", "7"};
  const std::string parallel = output_of(3, COFAB_BFS, options);
  CHECK(std::stod(after("Every tree is valid.", parallel)) > 0);
  CHECK(trees_in(parallel).size() == 3);
  CHECK(trees_in(parallel) == trees_in(output_of(1, COFAB_BFS, options)));
}

TEST_CASE("the search demo takes more ranks than vertices" * on_one_variant()) {
  CHECK(contains(output_of(5, COFAB_BFS, {"--scale", "1"}), "Every tree is valid."));
}

TEST_CASE("the search demo's validation rejects each kind of wrong tree" * on_one_variant()) {
  constexpr bfs::vertex none = bfs::no_vertex;
  // A square with a tail and a loop, and a pair that is apart.
  const bfs::graph whole{.vertices = 7,
                         .edges = {{0, 1}, {2, 1}, {2, 3}, {3, 0}, {2, 4}, {4, 4}, {5, 6}},
                         .roots = {}};
  const auto verdict = [&](const std::vector<bfs::vertex>& parents) {
    return outcome_of([&] { bfs::validate(whole, 0, parents); }).message();
  };

  const std::vector<bfs::vertex> right{0, 0, 1, 0, 2, none, none};
  const bfs::tree_size size = bfs::validate(whole, 0, right);
  CHECK(size.vertices == 5);
  CHECK(size.edges == 6);
  CHECK(size.levels == 4);

  CHECK(contains(verdict({1, 0, 1, 0, 2, none, none}), "not its own parent"));
  CHECK(contains(verdict({0, 0, 4, 0, 2, none, none}), "parents of 2 do not lead to the root"));
  CHECK(contains(verdict({0, 0, 1, 0, 5, none, none}), "parents of 4 do not lead to the root"));
  CHECK(contains(verdict({0, 0, 1, 0, 99, none, none}), "parents of 4 do not lead to the root"));
  CHECK(contains(verdict({0, 0, 1, 0, none, none, none}), "only one end of the edge from 2 to 4"));
  CHECK(contains(verdict({0, 0, 1, 2, 2, none, none}), "from 3 to 0 is a shortcut"));
  CHECK(contains(verdict({0, 0, 1, 0, 1, none, none}), "no edge joins 4 to its parent"));
  CHECK(contains(verdict({0, 0, 1, 0, 2, 0, 5}), "no edge joins 5 to its parent"));
}

struct counters {
  int items = -1;
  int not_ready = -1;
};

counters counters_of(const std::string& peer, const std::string& policy,
                     const std::string& output) {
  const std::size_t section = output.find(policy + ": ");
  REQUIRE(section != std::string::npos);
  counters seen;
  std::istringstream(after("\n  " + peer, output.substr(section))) >> seen.items >> seen.not_ready;
  return seen;
}

TEST_CASE("the back-pressure demo delivers every item once under each policy") {
  const std::string output = output_of(3, COFAB_BACK_PRESSURE, {"--items", "600"});
  INFO(output);
  CHECK(occurrences(output, "every item arrived exactly once") == 3);
  CHECK(occurrences(output, "over " + expected_transport()) == 3);
  const bool direct = contains(expected_transport(), "efa-direct");
  CHECK(contains(output, direct ? "resent by: cofab" : "resent by: provider") ==
        contains(expected_transport(), "efa"));
  for (const char* patient : {"wait", "ready"}) {
    CHECK(counters_of("consumer", patient, output).items == 600);
    CHECK(counters_of("consumer", patient, output).not_ready > 0);
    CHECK(counters_of("spare", patient, output).items == 0);
  }
  const counters stalled = counters_of("consumer", "deadline", output);
  CHECK(stalled.not_ready > 0);
  CHECK(stalled.items < 600);
  CHECK(stalled.items + counters_of("spare", "deadline", output).items == 600);
}

TEST_CASE("the back-pressure demo shows one policy if asked" * on_one_variant()) {
  const std::string output =
      output_of(4, COFAB_BACK_PRESSURE, {"--policy", "Ready", "--items", "1", "--stall", "0"});
  CHECK(output.starts_with("ready: "));
  CHECK(occurrences(output, "exactly once") == 1);
}

TEST_CASE("the demos say what is wrong with their input" * on_one_variant()) {
  const auto check_refused = [](const command& what, std::string_view cause) {
    const outcome ended = run_process(what);
    INFO(ended.err);
    CHECK(ended.status > 0);
    CHECK(ended.status < 128);
    CHECK(contains(ended.err, cause));
  };
  const launcher::scratch folder;
  const std::string file = folder.file("file", "");

  check_refused({{COFAB_HEAT, "--rows", "0"}}, "--rows");
  check_refused({{COFAB_HEAT, "--columns", "-3"}}, "--columns");
  check_refused({{COFAB_HEAT, "--steps", "many"}}, "--steps");
  check_refused({{COFAB_HEAT, "--picture", file + "s/heat.png"}}, "does not exist");
  check_refused({{COFAB_HEAT, "--picture", "."}}, "is a directory");
  check_refused({{COFAB_HEAT, "--rows", "1", "--picture", file + std::string(300, 'x')}},
                "cannot write " + file);
  check_refused({{COFAB_BFS, "--scale", "40"}}, "--scale");
  check_refused({{COFAB_BFS}, {"COFAB_PEER_TIMEOUT=soon"}}, "COFAB_PEER_TIMEOUT");
  check_refused({{COFAB_BACK_PRESSURE, "--policy", "hope"}}, "wait,ready,deadline");
  check_refused({{COFAB_BACK_PRESSURE}, {"COFAB_RNR_RETRY=8"}}, "COFAB_RNR_RETRY");
  check_refused({{COFAB_BACK_PRESSURE}}, "cofab run -n 3");
}

}  // namespace
}  // namespace cofab::test
