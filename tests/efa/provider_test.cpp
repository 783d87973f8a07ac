// The simulated provider through libfabric's own calls: it must refuse what EFA refuses, or the
// suites that pass on it would prove nothing.

#include "efa/simulation.hpp"
#include "fabric/ofi/efa.hpp"
#include "fabric/ofi/endpoint.hpp"

#include <rdma/fi_ext.h>
#include <rdma/fi_rma.h>

#include <algorithm>
#include <deque>

namespace cofab::test {
namespace {

namespace ofi = fabric::ofi;

constexpr std::size_t buffers = 8;
constexpr std::uint64_t any_local_use = FI_SEND | FI_RECV | FI_WRITE | FI_READ;

fabric::provider provider_for(const rnr_options& rnr) {
  const fabric::network_settings settings{
      .provider = options{}.provider, .interface = {}, .rnr = rnr};
  fabric::efa::prepare_environment(settings);
  return fabric::choose_provider(settings);
}

/// An endpoint with some registered memory, which keeps what its completion queue says.
struct station {
  explicit station(const rnr_options& rnr = {}) : port(provider_for(rnr), rnr) { poll(); }
  ~station() { port.close(); }

  void poll() {
    for (int round = 0; round < 100; ++round) {
      fi_cq_msg_entry entry{};
      const ssize_t count = fi_cq_read(port.completions(), &entry, 1);
      if (count == 1) {
        done.push_back(entry);
      } else if (count == -FI_EAVAIL) {
        REQUIRE(fi_cq_readerr(port.completions(), &errors.emplace_back(), 0) == 1);
      }
    }
  }

  ssize_t send(iovec data, void* descriptor) {
    const fi_msg message{&data, &descriptor, 1, 0, &contexts.emplace_back(), 0};
    return fi_sendmsg(port.get(), &message, FI_COMPLETION);
  }

  ssize_t send(std::size_t index) { return send({&words[index], 8}, ofi::descriptor_of(memory)); }

  void receive(std::size_t index) {
    REQUIRE(fi_recv(port.get(), &words[index], 8, ofi::descriptor_of(memory), FI_ADDR_UNSPEC,
                    &contexts.emplace_back()) == 0);
  }

  void write(fabric::remote_region target, std::uint64_t flags = FI_DELIVERY_COMPLETE) {
    const iovec data{words.data(), 8};
    void* descriptor = ofi::descriptor_of(memory);
    const fi_rma_iov remote{target.address, 8, target.key};
    const fi_msg_rma message{&data, &descriptor, 1, 0, &remote, 1, &contexts.emplace_back(), 0};
    REQUIRE(fi_writemsg(port.get(), &message, FI_COMPLETION | flags) == 0);
  }

  [[nodiscard]] fabric::bytes bytes() const { return std::as_bytes(std::span(words)); }
  [[nodiscard]] fabric::remote_region region() const { return port.region_of(memory, bytes()); }

  variable depth{"COFAB_SIM_EFA_BUFFERS", "8"};
  variable calm{"COFAB_SIM_EFA_RNR_PERCENT", "0"};
  ofi::endpoint port;
  std::vector<std::uint64_t> words = std::vector<std::uint64_t>(2048);
  ofi::registration memory = port.register_memory(bytes(), any_local_use | FI_REMOTE_WRITE);
  std::deque<fi_context2> contexts;
  std::vector<fi_cq_msg_entry> done;
  std::vector<fi_cq_err_entry> errors;
};

struct pair_of_stations {
  explicit pair_of_stations(const rnr_options& rnr = {}) : from(rnr) {
    from.port.add_peer(to.port.describe(*to.port.get()));
    to.port.add_peer(from.port.describe(*from.port.get()));
  }

  void poll() {
    to.poll();
    from.poll();
  }

  /// Takes the one error that the sender must have.
  int refusal() {
    poll();
    REQUIRE(from.errors.size() == 1);
    return std::exchange(from.errors, {}).front().prov_errno;
  }

  station from;
  station to;
};

void check_option_errors() {
  station enabled({.retry = 0});
  fid* const port = &enabled.port.get()->fid;
  std::size_t count = 5;
  std::size_t size = sizeof count;
  CHECK(fi_setopt(port, FI_OPT_ENDPOINT + 1, FI_OPT_EFA_RNR_RETRY, &count, size) ==
        -FI_ENOPROTOOPT);
  CHECK(fi_setopt(port, FI_OPT_ENDPOINT, FI_OPT_EFA_RNR_RETRY, &count, size) == -FI_EINVAL);
  CHECK(fi_getopt(port, FI_OPT_ENDPOINT, FI_OPT_EFA_RNR_RETRY, &count, &size) == 0);
  CHECK(count == 0);
  size = 4;
  CHECK(fi_getopt(port, FI_OPT_ENDPOINT, FI_OPT_EFA_RNR_RETRY, &count, &size) == -FI_ETOOSMALL);
}

void check_refusals() {
  pair_of_stations both({.retry = 2, .resend = rnr_resend::none});
  const std::uint64_t before = simulation().transmissions;
  for (std::size_t i = 0; i < buffers; ++i) {
    both.to.receive(i);
  }
  for (std::size_t i = 0; i < buffers + 3; ++i) {
    REQUIRE(both.from.send(i) == 0);
  }
  both.from.poll();
  CHECK(both.from.done.size() == buffers);
  CHECK(simulation().transmissions - before == buffers + 3 * 3);
  REQUIRE(both.from.errors.size() == 3);
  for (const fi_cq_err_entry& each : both.from.errors) {
    CHECK(each.err == FI_ENORX);
    CHECK(each.prov_errno == 10);
  }

  // Sending again succeeds on both fabrics, but on `efa` the message stays behind the gap.
  both.poll();
  both.to.receive(0);
  REQUIRE(both.from.send(0) == 0);
  both.poll();
  CHECK(both.from.done.size() == buffers + 1);
  CHECK(both.to.done.size() == (on_direct() ? buffers + 1 : buffers));
}

void check_addressing() {
  pair_of_stations both;
  const fabric::remote_region region = both.to.region();
  both.from.words[0] = 42;
  both.from.write({0, region.key});
  CHECK(both.refusal() == 7);
  both.from.write({region.address, region.key + 1});
  CHECK(both.refusal() == 7);
  both.from.write({region.address + both.to.bytes().size() - 4, region.key});
  CHECK(both.refusal() == 7);
  const ofi::registration closed_to_peers =
      both.to.port.register_memory(both.to.bytes(), any_local_use);
  both.from.write(both.to.port.region_of(closed_to_peers, both.to.bytes()));
  CHECK(both.refusal() == 7);
  CHECK(both.to.words[0] == 0);

  both.from.write(region);
  both.poll();
  CHECK(both.to.words[0] == 42);
  both.to.port.release_peer(0, true);
  both.from.write(region);
  CHECK(both.refusal() == 14);
}

void check_descriptors() {
  pair_of_stations both;
  std::uint64_t unregistered = 0;
  CHECK(both.from.send({both.from.words.data(), 8}, nullptr) == -FI_EINVAL);
  CHECK(both.from.send({&unregistered, 8}, ofi::descriptor_of(both.from.memory)) == 0);
  CHECK(both.refusal() == 5);
  if (on_direct()) {
    CHECK(both.from.send({both.from.words.data(), 9000}, ofi::descriptor_of(both.from.memory)) ==
          -FI_EMSGSIZE);
  }
}

void check_overtaking() {
  pair_of_stations both;
  both.from.words[0] = 42;
  both.to.receive(1);
  both.from.write(both.to.region(), 0);
  REQUIRE(both.from.send(0) == 0);
  both.to.poll();
  CHECK(both.to.words[1] == 42);
  CHECK(both.to.words[0] == 0);
  both.from.poll();
  CHECK(both.to.words[0] == 42);
}

TEST_CASE("the simulated provider is as strict as EFA") {
  SUBCASE("about its option") { check_option_errors(); }
  SUBCASE("about receive buffers") { check_refusals(); }
  SUBCASE("about keys and addresses") { check_addressing(); }
  SUBCASE("about descriptors") { check_descriptors(); }
  SUBCASE("in letting a send overtake a write") { check_overtaking(); }
}

}  // namespace
}  // namespace cofab::test
