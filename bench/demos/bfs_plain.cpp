// The twin of cofab-bfs: one message for each edge that leads to another rank.
//
// MPI_Bsend fails when its buffer is full, where cofab's waits. So this keeps a window of
// non-blocking sends, and receives whenever that is full.

#include <mpi.h>

#include <array>
#include <cstddef>
#include <span>

#include "bfs_twin.hpp"

namespace bfs {
namespace {

bool is_done(MPI_Request& request) {
  int done = 0;
  MPI_Test(&request, &done, MPI_STATUS_IGNORE);
  return done != 0;
}

class plain_exchange {
 public:
  plain_exchange(twin::job world, search& mine) : world_(world), mine_(mine) {
    for (std::size_t slot = 0; slot < window; ++slot) {
      post_receive(slot);
    }
  }

  plain_exchange(const plain_exchange&) = delete;
  plain_exchange& operator=(const plain_exchange&) = delete;

  ~plain_exchange() {
    for (MPI_Request& request : receives_) {
      MPI_Cancel(&request);
      MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
  }

  void run_level() {
    senders_ = world_.size - 1;
    for (const vertex from : mine_.frontier()) {
      for (const vertex to : mine_.neighbours(from)) {
        if (mine_.owns(to)) {
          mine_.visit({from, to});
        } else {
          send(mine_.owner(to), {from, to});
        }
      }
    }
    for (int peer = 0; peer < world_.size; ++peer) {
      if (peer != world_.rank) {
        send(peer, end_of_level);
      }
    }
    finish_sends();
    while (senders_ > 0) {
      receive_what_has_arrived();
    }
  }

 private:
  static constexpr std::size_t window = 64;

  void post_receive(std::size_t slot) {
    MPI_Irecv(&arrived_[slot], 1, MPI_UINT64_T, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD,
              &receives_[slot]);
  }

  void send(int peer, edge next) {
    leaving_[sending_] = next;
    MPI_Isend(&leaving_[sending_], 1, MPI_UINT64_T, peer, 0, MPI_COMM_WORLD, &sends_[sending_]);
    if (++sending_ == window) {
      finish_sends();
    }
  }

  void finish_sends() {
    receive_what_has_arrived();
    for (MPI_Request& request : std::span(sends_).first(sending_)) {
      while (!is_done(request)) {
        receive_what_has_arrived();
      }
    }
    sending_ = 0;
  }

  /// Takes the receives in the order they started, so that an end of level comes last.
  void receive_what_has_arrived() {
    for (; is_done(receives_[oldest_]); oldest_ = (oldest_ + 1) % window) {
      if (arrived_[oldest_] == end_of_level) {
        --senders_;
      } else {
        mine_.visit(arrived_[oldest_]);
      }
      post_receive(oldest_);
    }
  }

  twin::job world_;
  search& mine_;
  int senders_ = 0;

  std::array<edge, window> leaving_;
  std::array<MPI_Request, window> sends_{};
  std::size_t sending_ = 0;

  std::array<edge, window> arrived_;
  std::array<MPI_Request, window> receives_{};
  std::size_t oldest_ = 0;
};

}  // namespace
}  // namespace bfs

int main(int argc, char** argv) { return bfs::run_twin<bfs::plain_exchange>(argc, argv); }
