// The launcher's standard input and output.

#include <csignal>
#include <random>

#include "apps/launcher_support.hpp"

namespace cofab::test::launcher {
namespace {

std::string random_bytes(std::size_t size) {
  std::minstd_rand random;
  std::string bytes(size, '\0');
  std::ranges::generate(bytes, [&] { return static_cast<char>(random() >> 8); });
  return bytes;
}

}  // namespace

TEST_SUITE_BEGIN("launcher");

TEST_CASE("a slow rank 0 gets 10 MiB of input, and the others get none") {
  command what = job(3, by_rank("dd bs=512 status=none | cksum", "wc -c"));
  what.input = random_bytes(std::size_t{10} << 20);
  const std::string sum = run_process({.arguments = {"cksum"}, .input = what.input}).out;
  const outcome result = run_process(what);
  CHECK(result.status == 0);
  CHECK(sorted_lines(result.out) == sorted_lines(sum + "0\n0\n"));
}

TEST_CASE("input may be a file, closed, or never read") {
  const scratch files;
  const std::string from_file = "exec \"$@\" <'" + files.file("input", "text\n") + "'";
  CHECK(run_process(in_shell(from_file, job(2, "cat"))).out == "text\n");
  CHECK(run_process(in_shell("exec \"$@\" <&- >&- 2>&-", job(2, "cat && echo"))).status == 0);
  CHECK(run_process(in_shell("yes | \"$@\"", job(2, "true"))).status == 0);
}

TEST_CASE("binary data passes unchanged") {
  command what = job(2, "cat");
  what.input = random_bytes(std::size_t{3} << 20) + std::string(std::size_t{1} << 20, '\0');
  const bool unchanged = run_process(what).out == what.input;
  CHECK(unchanged);
}

TEST_CASE("the two streams stay apart, and can be labelled") {
  const outcome result = run_process(job(2, "printf 'a\\n\\nb\\n'; echo c >&2", {"--label"}));
  CHECK(sorted_lines(result.out) == strings{"[0] ", "[0] a", "[0] b", "[1] ", "[1] a", "[1] b"});
  CHECK(sorted_lines(result.err) == strings{"[0] c", "[1] c"});
}

TEST_CASE("every line reaches a slow pipe whole, though the ranks exit at once") {
  const std::string script =
      "seq -f \"out $COFAB_RANK %g\" 10000 & seq -f \"err $COFAB_RANK %g\" 10000 >&2; wait";
  for (const bool label : {false, true}) {
    std::string expected;
    for (const std::string rank : {"0", "1", "2", "3"}) {
      for (int line = 1; line <= 10000; ++line) {
        for (const char* stream : {"out ", "err "}) {
          expected += label ? '[' + rank + "] " : "";
          expected += stream + rank + ' ' + std::to_string(line) + '\n';
        }
      }
    }
    const command what = job(4, script, label ? strings{"--label"} : strings{});
    const outcome result = run_process(in_shell("\"$@\" 2>&1 | dd bs=64 status=none", what));
    const bool whole = sorted_lines(result.out) == sorted_lines(expected);
    CHECK(whole);
  }
}

TEST_CASE("lines longer than any buffer stay whole") {
  const scratch files;
  const std::string line(1'000'000, 'x');
  const std::string script = "cat '" + files.file("lines", line + '\n' + line + '\n') + "'";
  const bool whole = sorted_lines(run_process(job(3, script)).out) == strings(6, line);
  CHECK(whole);
}

TEST_CASE("a line cut by a full stdio buffer is held while others print") {
  const scratch files;
  const auto cut = files.make_gate("cut");
  const auto shown = files.make_gate("shown");
  const std::string start(4095, 'x');
  const std::string block = "cat '" + files.file("block", '\n' + start) + "';";
  process running(
      job(2, by_rank(block + cut.open + shown.wait + "echo end", cut.wait + "printf prompt")));
  REQUIRE(running.wait_for_out("prompt"));
  run_process({.arguments = {"sh", "-c", shown.open}});
  CHECK(sorted_lines(running.wait().out) == strings{"", "prompt", start + "end"});
}

TEST_CASE("a last line without a newline is not glued to another") {
  CHECK(run_process(job(3, "printf last")).out == "last\nlast\nlast");
  CHECK(run_process(job(1, "printf last >&2; exit 3")).err ==
        "last\ncofab: rank 0 exited with status 3\n");
}

TEST_CASE("a prompt appears, and does not silence other ranks") {
  const scratch files;
  const auto asked = files.make_gate("asked");
  const auto answered = files.make_gate("answered");
  process running(job(
      2, by_rank("printf 'name? ';" + answered.wait + "echo thanks", asked.wait + "echo news")));
  REQUIRE(running.wait_for_out("name? "));
  run_process({.arguments = {"sh", "-c", asked.open}});
  REQUIRE(running.wait_for_out("news\n"));
  run_process({.arguments = {"sh", "-c", answered.open}});
  CHECK(running.wait().out == "name? \nnews\nthanks\n");
}

TEST_CASE("closing the output early ends the job quietly") {
  process running(
      job(2, "echo pid $$ >&2; " + by_rank("exec yes", "exec sleep 600"), endless_grace));
  REQUIRE(running.wait_for_err("\n", 2));
  running.close_out();
  const outcome result = running.wait();
  CHECK(result.status == 128 + SIGPIPE);
  CHECK(occurrences(result.err, "\n") == 2);
  CHECK(all_ended(pids_in(result.err)));
}

TEST_CASE("output that cannot be written is a failure") {
  const outcome result = run_process(in_shell("exec \"$@\" >/dev/full", job(2, "echo text")));
  CHECK(result.status == 1);
  CHECK(occurrences(result.err, "cofab: cannot write") == 1);
}

TEST_CASE("a stalled reader holds up writers, but not signals or standard error") {
  // More than the pipe to us holds, but less than all the buffers on the way.
  const std::string fill = "yes | head -c 100000; echo full >&2; ";
  const std::string flood = "head -c 10000000 /dev/zero; echo unbounded >&2";
  process running(job(1, fill + flood, {"--grace", "0.1"}));
  running.stall_out(true);
  REQUIRE(running.wait_for_err("full"));
  running.signal(SIGTERM);
  const outcome result = running.wait();
  CHECK(result.status == 128 + SIGTERM);
  CHECK(occurrences(result.err, "unbounded") == 0);
}

TEST_CASE("a failure is reported while the reader stalls, and the output is kept") {
  process running(job(1, "yes | head -c 100000; exit 3", {"--grace", "0"}));
  running.stall_out(true);
  REQUIRE(running.wait_for_err("rank 0 exited with status 3"));
  running.stall_out(false);
  const outcome result = running.wait();
  CHECK(result.status == 3);
  CHECK(result.out.size() == 100000);
}

TEST_SUITE_END();

}  // namespace cofab::test::launcher
