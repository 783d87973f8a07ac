#define DOCTEST_CONFIG_IMPLEMENT
#include "support/job.hpp"
#include "support/system.hpp"

#include <cstdlib>
#include <iostream>

namespace {

/// Makes a rank say which subcase it enters, so that a job that hangs shows where.
struct subcase_trail final : doctest::IReporter {
  explicit subcase_trail(const doctest::ContextOptions&) {}

  void subcase_start(const doctest::SubcaseSignature& subcase) override {
    if (cofab::test::is_rank()) {
      std::cout << std::string("> ") + subcase.m_name.c_str() + '\n';
    }
  }

  void report_query(const doctest::QueryData&) override {}
  void test_run_start() override {}
  void test_run_end(const doctest::TestRunStats&) override {}
  void test_case_start(const doctest::TestCaseData&) override {}
  void test_case_reenter(const doctest::TestCaseData&) override {}
  void test_case_end(const doctest::CurrentTestCaseStats&) override {}
  void test_case_exception(const doctest::TestCaseException&) override {}
  void subcase_end() override {}
  void log_assert(const doctest::AssertData&) override {}
  void log_message(const doctest::MessageData&) override {}
  void test_case_skipped(const doctest::TestCaseData&) override {}
};

}  // namespace

DOCTEST_REGISTER_LISTENER("subcase_trail", 1, subcase_trail);

int main(int argc, char** argv) {
  using namespace cofab::test;
  std::cout << std::unitbuf;  // A rank may be killed at any moment.
  if (is_rank() && std::getenv("COFAB_TEST_DENY_COPIES") != nullptr) {
    deny_cross_process_copies();
  }
  const int status = doctest::Context(argc, argv).run();
  if (is_rank() && !rank_has_run()) {
    std::cerr << "this rank did not find its test\n";
    return EXIT_FAILURE;
  }
  return status;
}
