#include "fabric/bootstrap/pmix_client.hpp"

#include "fabric/signal_handler_guard.hpp"

#include <cofab/error.hpp>

#include <dlfcn.h>
#include <fmt/core.h>
#include <pmix.h>
#include <sys/prctl.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <list>
#include <mutex>
#include <span>

namespace cofab::fabric {
namespace {

using rank_state = pmix_client::rank_state;

struct pmix_library {
  pmix_library() {
    void* loaded = dlopen("libpmix.so.2", RTLD_LAZY | RTLD_GLOBAL);
    const auto bind = [loaded]<class Function>(Function& function, const char* name) {
      function = loaded != nullptr ? reinterpret_cast<Function>(dlsym(loaded, name)) : nullptr;
      if (function == nullptr) {
        throw error(errc::unsupported,
                    fmt::format("loading libpmix, which this launcher needs: {}", dlerror()));
      }
    };
    bind(initialized, "PMIx_Initialized");
    bind(init, "PMIx_Init");
    bind(finalize, "PMIx_Finalize");
    bind(put, "PMIx_Put");
    bind(commit, "PMIx_Commit");
    bind(get, "PMIx_Get");
    bind(start_get, "PMIx_Get_nb");
    bind(start_query, "PMIx_Query_info_nb");
    bind(describe, "PMIx_Error_string");
  }

  void check(pmix_status_t status, std::string_view call) const {
    if (status != PMIX_SUCCESS) {
      throw error(errc::unsupported,
                  fmt::format("joining the job through PMIx: {}: {}", call, describe(status)));
    }
  }

  decltype(&PMIx_Initialized) initialized{};
  decltype(&PMIx_Init) init{};
  decltype(&PMIx_Finalize) finalize{};
  decltype(&PMIx_Put) put{};
  decltype(&PMIx_Commit) commit{};
  decltype(&PMIx_Get) get{};
  decltype(&PMIx_Get_nb) start_get{};
  decltype(&PMIx_Query_info_nb) start_query{};
  decltype(&PMIx_Error_string) describe{};
};

/// Keeps the program's signals away from the threads that are started meanwhile.
class signals_blocked {
 public:
  signals_blocked() noexcept {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before_);
  }

  ~signals_blocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }
  signals_blocked(const signals_blocked&) = delete;
  signals_blocked& operator=(const signals_blocked&) = delete;

 private:
  sigset_t before_{};
};

pmix_info_t make_info(std::string_view key, const pmix_value_t& value) noexcept {
  pmix_info_t info{};
  key.copy(info.key, PMIX_MAX_KEYLEN);
  info.value = value;
  return info;
}

rank_state state_of(const pmix_proc_info_t& process) noexcept {
  if (process.state == PMIX_PROC_STATE_RUNNING || process.state == PMIX_PROC_STATE_CONNECTED) {
    return rank_state::running;
  }
  // Open MPI leaves the state undefined for a rank that has exited, and for one on this host that
  // has merely closed its output.
  const bool exited = process.state == PMIX_PROC_STATE_UNDEF && process.pid > 0 &&
                      kill(process.pid, 0) < 0 && errno == ESRCH;
  return exited || process.state > PMIX_PROC_STATE_UNTERMINATED ? rank_state::ended
                                                                : rank_state::unknown;
}

/// Open MPI 5 gives an array of processes, and Open MPI 4 wraps each in a `pmix_info_t`.
void read_process_table(const pmix_value_t& value, std::vector<rank_state>& states) noexcept {
  const auto note = [&](const pmix_proc_info_t& process) {
    if (process.proc.rank < states.size()) {
      states[process.proc.rank] = state_of(process);
    }
  };
  if (value.type == PMIX_PROC_INFO) {
    note(*value.data.pinfo);
  } else if (value.type == PMIX_DATA_ARRAY) {
    const pmix_data_array_t& rows = *value.data.darray;
    for (std::size_t i = 0; i < rows.size; ++i) {
      if (rows.type == PMIX_PROC_INFO) {
        note(static_cast<const pmix_proc_info_t*>(rows.array)[i]);
      } else if (rows.type == PMIX_INFO) {
        read_process_table(static_cast<const pmix_info_t*>(rows.array)[i].value, states);
      }
    }
  }
}

class connected_client final : public pmix_client {
 public:
  connected_client() {
    const signals_blocked quiet;
    const signal_handler_guard guard;
    // Under Yama, this lets the other ranks copy to and from our memory. An MPI that was here first
    // has made its own choice.
    if (calls_.initialized() == 0) {
      prctl(PR_SET_PTRACER, getppid());
    }
    calls_.check(calls_.init(&self_, nullptr, 0), "PMIx_Init");
    size_ = count(PMIX_JOB_SIZE);
    spans_hosts_ = count(PMIX_LOCAL_SIZE) != size_;
  }

  ~connected_client() {
    if (!inherited()) {
      calls_.finalize(nullptr, 0);
    }
  }

  connected_client(const connected_client&) = delete;
  connected_client& operator=(const connected_client&) = delete;

  /// A forked child has the parent's connection, but not the thread that serves it.
  [[nodiscard]] bool inherited() const noexcept { return process_ != getpid(); }

  [[nodiscard]] peer_id rank() const noexcept override { return self_.rank; }
  [[nodiscard]] peer_id size() const noexcept override { return size_; }
  [[nodiscard]] bool spans_hosts() const noexcept override { return spans_hosts_; }
  [[nodiscard]] std::string job_name() const override { return self_.nspace; }
  unsigned count_runtime() noexcept override { return runtimes_++; }

  void put(const std::string& key, const std::string& value) override {
    std::string copy = value;
    pmix_value_t wrapped{PMIX_BYTE_OBJECT, {.bo = {copy.data(), copy.size()}}};
    calls_.check(calls_.put(PMIX_GLOBAL, key.c_str(), &wrapped), "PMIx_Put");
    calls_.check(calls_.commit(), "PMIx_Commit");
  }

  void fetch(peer_id peer, const std::string& key, std::function<void(fetched)> done) override {
    request& asked = add_request(key);
    asked.about.rank = peer;
    asked.on_fetched = std::move(done);
    const pmix_status_t status =
        calls_.start_get(&asked.about, asked.key.c_str(), nullptr, 0, finish_fetch, &asked);
    if (status != PMIX_SUCCESS) {
      finish_fetch(status, nullptr, &asked);
    }
  }

  void survey(std::function<void(std::vector<rank_state>)> done) override {
    request& asked = add_request(PMIX_QUERY_PROC_TABLE);
    asked.keys = {asked.key.data(), nullptr};
    asked.qualifiers = {make_info(PMIX_NSPACE, {PMIX_STRING, {.string = asked.about.nspace}}),
                        make_info(PMIX_QUERY_REFRESH_CACHE, {PMIX_BOOL, {.flag = true}})};
    asked.query = {asked.keys.data(), asked.qualifiers.data(), asked.qualifiers.size()};
    asked.on_surveyed = std::move(done);
    const pmix_status_t status = calls_.start_query(&asked.query, 1, finish_survey, &asked);
    if (status != PMIX_SUCCESS) {
      finish_survey(status, nullptr, 0, &asked, nullptr, nullptr);
    }
  }

 private:
  /// What libpmix borrows until it calls back.
  struct request {
    connected_client* client = nullptr;
    std::list<request>::iterator place;
    pmix_proc_t about{};
    std::string key;
    std::array<char*, 2> keys{};
    std::array<pmix_info_t, 2> qualifiers{};
    pmix_query_t query{};
    std::function<void(fetched)> on_fetched;
    std::function<void(std::vector<rank_state>)> on_surveyed;
  };

  request& add_request(const std::string& key) {
    const std::scoped_lock lock(mutex_);
    request& added = requests_.emplace_front();
    added.client = this;
    added.place = requests_.begin();
    added.about = self_;
    added.key = key;
    return added;
  }

  static request take_request(void* context) noexcept {
    auto& finished = *static_cast<request*>(context);
    const std::scoped_lock lock(finished.client->mutex_);
    request taken = std::move(finished);
    taken.client->requests_.erase(taken.place);
    return taken;
  }

  static void finish_fetch(pmix_status_t status, pmix_value_t* value, void* context) noexcept {
    fetched result;
    result.server_lost = status == PMIX_ERR_UNREACH || status == PMIX_ERR_LOST_CONNECTION;
    if (status == PMIX_SUCCESS && value != nullptr && value->type == PMIX_BYTE_OBJECT) {
      result.value.emplace(value->data.bo.bytes, value->data.bo.size);
    }
    take_request(context).on_fetched(std::move(result));
  }

  static void finish_survey(pmix_status_t status, pmix_info_t* answers, std::size_t count,
                            void* context, pmix_release_cbfunc_t release, void* held) noexcept {
    const request asked = take_request(context);
    std::vector states(asked.client->size_, rank_state::unknown);
    for (const pmix_info_t& answer : std::span(answers, status == PMIX_SUCCESS ? count : 0)) {
      read_process_table(answer.value, states);
    }
    if (release != nullptr) {
      release(held);
    }
    asked.on_surveyed(std::move(states));
  }

  peer_id count(const char* key) const {
    pmix_proc_t job = self_;
    job.rank = PMIX_RANK_WILDCARD;
    pmix_value_t* value = nullptr;
    calls_.check(calls_.get(&job, key, nullptr, 0, &value), key);
    const std::uint32_t number = value->data.uint32;
    std::free(value);
    return number;
  }

  pmix_library calls_;
  pid_t process_ = getpid();
  pmix_proc_t self_{};
  peer_id size_ = 0;
  bool spans_hosts_ = true;
  std::atomic<unsigned> runtimes_ = 0;
  std::mutex mutex_;
  std::list<request> requests_;
};

}  // namespace

pmix_client& pmix_client::get() {
  static connected_client client;
  if (client.inherited()) {
    throw error(errc::unsupported, "joining the job through PMIx: this is a rank's forked child");
  }
  return client;
}

}  // namespace cofab::fabric
