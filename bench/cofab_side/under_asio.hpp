// The workloads on cofab inside an Asio program. Only the source file pays for Asio's headers.
#pragma once

#include <cofab/runtime.hpp>

#include <memory>

#include "../common/trial.hpp"

namespace bench::cofab_side {

/// An `io_context` that lives from pass to pass, as that of a server would.
class asio_host {
 public:
  explicit asio_host(cofab::runtime& rt);
  ~asio_host();

  void run_pass(trial& pass);

 private:
  struct event_loop;

  cofab::runtime& rt_;
  std::unique_ptr<event_loop> loop_;
};

}  // namespace bench::cofab_side
