#pragma once

#include "sim/ledger.hpp"
#include "support/data.hpp"

#include <list>
#include <map>

/// Each player takes one rank through one kind of round, and checks what it gets.
namespace cofab::test::generated {

/// What the ranks of one lane share: all that a program could not see.
struct lane_model {
  explicit lane_model(findings& where) : found(where), messages(where) {}

  findings& found;
  ledger messages;
  /// By the number of the round: how many ranks have started it.
  std::map<std::size_t, int> arrivals;
  /// By target: how many hold its lock.
  std::map<int, int> holders;
  /// Buffers of receives that were cancelled, which must stay blank for ever.
  std::list<buffer> untouched;
  /// Whether a rank can die or be cut off, so that anything may be cancelled.
  bool has_losses = false;
};

/// Waits, unless `length` is 0.
task<> dawdle(duration length);

/// Whether it ended by a timeout or a deadline. It throws any other failure.
bool gave_up(const detail::outcome& ending);

class exchange_player {
 public:
  exchange_player(const comm& ranks, lane_model& model);
  task<> play(const exchange_round& round);

 private:
  task<> send_all(const exchange_round& round);
  task<> send(planned_send planned);
  task<bool> send_one(planned_send planned);
  task<> receive_all(const exchange_round& round);
  task<> receive(planned_receive planned);
  task<> receive_any(bool persistent);
  void note(ledger::id receive, std::span<const std::byte> data, std::optional<status> about);

  comm ranks_;
  lane_model& model_;
  buffer inbox_;
  persistent_recv_handle persistent_;
  /// By sender: how many rounds it has yet to finish. One that is ahead has a negative number.
  std::map<int, int> unfinished_;
};

task<> play_collective(const comm& ranks, lane_model& model, std::size_t number,
                       const collective_round& round);

class epoch_player {
 public:
  epoch_player(const comm& ranks, lane_model& model, const lane& plan);
  task<> open();
  task<> play(const epoch_round& round);
  task<> close();

 private:
  task<> play_pscw(const epoch_round& round);
  task<> play_lock(const epoch_round& round);
  task<lock_epoch<word>> lock(const epoch_round& round);
  task<> access_all(const remote_access<word>& epoch, const epoch_round& round);
  task<> check_as_target(const epoch_round& round);

  comm ranks_;
  std::size_t rank_;
  lane_model& model_;
  const lane& plan_;
  words memory_;
  window<word> window_;
  /// What our window should hold, and what our strip of each other should.
  words ours_;
  by_rank<words> theirs_;
};

}  // namespace cofab::test::generated
