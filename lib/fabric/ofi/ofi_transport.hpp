#pragma once

#include "fabric/ofi/ofi_link.hpp"
#include "fabric/ofi/registrations.hpp"

namespace cofab::fabric {

/// Links over libfabric: an endpoint, its receive buffers and its completion queue.
///
/// Over sockets, a link uses the address that its side channel has shown to work. So a host that
/// meets its peers on several networks has an endpoint on each. A link to a service or a client has
/// one to itself, where those are light. Its connection can then be cut, and a client that stops in
/// mid-frame holds no buffer that others need.
class ofi_transport final : public transport {
 public:
  ofi_transport(const transport_host& host, reactor& events,
                const std::optional<ip_address>& local);
  ~ofi_transport();
  ofi_transport(const ofi_transport&) = delete;
  ofi_transport& operator=(const ofi_transport&) = delete;

  offer make_offer(peer_id peer, bool dialled, const channel& side_channel,
                   link_makings& made) override;
  std::unique_ptr<transport_link> open(const link_terms& terms) override;

  /// As in `network`.
  std::unique_ptr<exposure> expose(std::span<std::byte> buffer);

  bool poll() noexcept;
  void check_events() noexcept;

  /// Returns how long it is safe to sleep.
  std::chrono::nanoseconds arm(std::chrono::nanoseconds idle) noexcept;
  void disarm() noexcept;

  // For the links.
  reactor& events() noexcept { return reactor_; }
  [[nodiscard]] const transport_host& host() const noexcept { return host_; }
  ofi::endpoint& port() noexcept { return port_; }
  fid_ep& endpoint_for(const channel& side_channel);
  ofi::post_pool& pool() noexcept { return pool_; }
  ofi::registrations& registrations() noexcept { return registrations_; }
  /// How many frames a link may send that its peer has not taken yet, or 0 for any number.
  [[nodiscard]] std::uint32_t most_unconfirmed() const noexcept;
  [[nodiscard]] std::size_t frame_limit() const noexcept;
  [[nodiscard]] bool can_gather() const noexcept;
  [[nodiscard]] bool uses_rma() const noexcept;
  [[nodiscard]] std::uint64_t write_flags() const noexcept;
  void add(peer_id peer, ofi_link& added);
  void remove(peer_id peer, ofi_link& removed) noexcept;
  void retry_soon(ofi_link& blocked) { retrying_.push_back(&blocked); }

  /// Counts the operations and connections that are under way.
  void count_unsettled(int change) noexcept { unsettled_ += change; }

 private:
  using endpoint_list = std::vector<std::pair<std::optional<ip_address>, ofi::handle<fid_ep>>>;

  void complete(void* context, std::size_t length, int status) noexcept;
  void on_received(ofi::post& done, std::size_t length) noexcept;
  bool read_error() noexcept;
  void break_all_links(const std::string& cause) noexcept;
  [[nodiscard]] std::size_t receive_buffers() const noexcept;
  [[nodiscard]] std::chrono::nanoseconds time_to_next_resend() const noexcept;
  void post_receives() noexcept;
  void stock(fid_ep& receiver, std::size_t buffers);
  ofi::handle<fid_ep> open_endpoint(const std::optional<ip_address>& local, std::size_t buffers);
  std::shared_ptr<fid_ep> own_endpoint(const std::optional<ip_address>& local, bool dialled);

  const transport_host& host_;
  reactor& reactor_;
  ofi::endpoint port_;
  ofi::post_pool pool_;
  ofi::registrations registrations_;
  endpoint_list further_endpoints_;
  /// Left by clients that have gone.
  endpoint_list spare_endpoints_;
  /// That of the first endpoint, or empty for loopback.
  std::optional<ip_address> first_address_;
  std::vector<ofi_link*> links_;
  std::vector<ofi_link*> retrying_;
  std::vector<ofi::post*> unposted_receives_;
  int unsettled_ = 0;
  std::vector<int> armed_descriptors_;
};

}  // namespace cofab::fabric
