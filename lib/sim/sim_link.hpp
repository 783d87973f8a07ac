#pragma once

#include "fabric/phrases.hpp"
#include "fabric/shm/piece_copier.hpp"
#include "sim/cluster.hpp"

#include <functional>

namespace cofab::detail::sim {

/// One end of a simulated link. It does no more for the protocol than the real ones promise.
///
/// Within a host, frames leave at once and both ends copy large messages. Between hosts, frames may
/// wait for the sender to poll or meet RNR, and RMA needs both ends to poll and keeps no order.
class sim_link final : public fabric::link, fabric::remote_writer {
 public:
  sim_link(node& self, node& other);

  static fabric::failure death() { return {errc::peer_failed, fabric::phrases::has_died}; }

  void dial();
  void go_down_soon(fabric::failure why);
  void say_goodbye();
  [[nodiscard]] bool safe_to_close() const noexcept { return unsent_.empty(); }

  /// Tells the other end, behind all that has left, that this one is gone.
  void hang_up(fabric::failure why);

  bool has_room(std::size_t size, std::size_t frames) noexcept override;
  bool transmit(fabric::bytes head, fabric::bytes body) noexcept override;
  remote_writer* writer() noexcept override { return same_host_ ? nullptr : this; }
  fabric::shared_copier* copier() noexcept override;
  bool access(fabric::direction way, std::span<std::byte> local, fabric::remote_region remote,
              void* token) override;
  bool share(std::uint32_t label, const fabric::unique_fd& memory) noexcept override;
  [[nodiscard]] std::string description() const override;

 private:
  enum class state { idle, dialling, up, down };

  struct frame {
    std::vector<std::byte> copied;
    fabric::bytes borrowed;
  };

  class memory_copier final : public fabric::shm::piece_copier {
   public:
    memory_copier(sim_link& ours, sim_link& theirs) noexcept;

   private:
    bool copy(role side, std::span<std::byte> local, std::uint64_t remote) noexcept override;

    const node& other_;
  };

  std::unique_ptr<fabric::exposure> expose(std::span<std::byte> buffer) override;
  bool write(fabric::transfer_id id, fabric::bytes data, fabric::remote_region target) override;

  sim_link& far_end();
  template <class Action>
  void at(duration time, Action act);
  template <class Action>
  void send_in_order(Action act);
  void watch_for_partitions();
  void come_up();
  void go_down(fabric::failure why);
  void try_to_depart();
  void depart();
  void count_as_left(std::uint32_t count) noexcept;
  void receive(fabric::bytes arrived);
  void move_bulk(fabric::direction way, std::span<std::byte> local, fabric::remote_region remote,
                 const std::function<void()>& on_done);

  node& self_;
  node& other_;
  cluster& site_;
  const bool same_host_;
  sim_link* far_end_ = nullptr;
  state state_ = state::idle;
  bool leaving_ = false;
  bool hung_up_ = false;
  duration last_arrival_{};

  std::vector<frame> unsent_;
  /// What the peer has yet to take.
  std::size_t bytes_held_ = 0;
  /// How many frames `has_room` has promised to take.
  std::size_t promised_ = 0;
  bool wants_room_ = false;
  std::uint32_t received_ = first_frame;

  std::vector<fabric::shm::copy_slot> slots_;
  std::optional<memory_copier> copier_;
};

}  // namespace cofab::detail::sim
