// cofab-bfs aggregated by hand: a level's edges are sorted into one message for each rank.

#include <mpi.h>

#include <cstddef>
#include <span>
#include <vector>

#include "bfs_twin.hpp"

namespace bfs {
namespace {

class aggregated_exchange {
 public:
  aggregated_exchange(twin::job world, search& mine)
      : world_(world), mine_(mine), buckets_(static_cast<std::size_t>(world.size)) {}

  void run_level() {
    for (const vertex from : mine_.frontier()) {
      for (const vertex to : mine_.neighbours(from)) {
        if (mine_.owns(to)) {
          mine_.visit({from, to});
        } else {
          bucket_for(mine_.owner(to)).push_back({from, to});
        }
      }
    }
    for (int peer = 0; peer < world_.size; ++peer) {
      if (peer != world_.rank) {
        MPI_Isend(bucket_for(peer).data(), twin::count(bucket_for(peer)), MPI_UINT64_T, peer, 0,
                  MPI_COMM_WORLD, &sends_.emplace_back());
      }
    }
    for (int senders = world_.size - 1; senders > 0; --senders) {
      receive_bucket();
    }
    MPI_Waitall(twin::count(sends_), sends_.data(), MPI_STATUSES_IGNORE);
    sends_.clear();
    for (std::vector<edge>& bucket : buckets_) {
      bucket.clear();
    }
  }

 private:
  std::vector<edge>& bucket_for(int peer) { return buckets_[static_cast<std::size_t>(peer)]; }

  void receive_bucket() {
    MPI_Message message = MPI_MESSAGE_NULL;
    MPI_Status status;
    int count = 0;
    MPI_Mprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &message, &status);
    MPI_Get_count(&status, MPI_UINT64_T, &count);

    const auto size = static_cast<std::size_t>(count);
    if (arrived_.size() < size) {
      arrived_.resize(size);
    }
    MPI_Mrecv(arrived_.data(), count, MPI_UINT64_T, &message, MPI_STATUS_IGNORE);
    for (const edge each : std::span(arrived_).first(size)) {
      mine_.visit(each);
    }
  }

  twin::job world_;
  search& mine_;
  std::vector<std::vector<edge>> buckets_;
  std::vector<MPI_Request> sends_;
  std::vector<edge> arrived_;
};

}  // namespace
}  // namespace bfs

int main(int argc, char** argv) { return bfs::run_twin<bfs::aggregated_exchange>(argc, argv); }
