// A real rank against callers that may hold the job's secret: greetings with any fields and
// descriptors, the notes that follow, and whatever they write into the memory that they then share.

#include "fabric/bootstrap/directory.hpp"
#include "fabric/connect/greeting.hpp"
#include "fabric/connect/whereabouts.hpp"
#include "fabric/shm/doorbell.hpp"
#include "fabric/shm/ring.hpp"
#include "fuzz/targets.hpp"

#include <list>

namespace cofab::fuzz {
namespace {

using fabric::bytes_of;
using fabric::greeting;
using fabric::peer_id;
using fabric::unique_fd;

constexpr peer_id job_size = 3;
constexpr peer_id victim_rank = 1;
constexpr std::size_t ring_capacity = 512 << 10;

const fabric::secret& shared_secret() {
  static const fabric::secret key("the secret of a job under attack");
  return key;
}

/// Sends each call to one Unix socket, or says that the rank is gone.
class scripted_directory final : public fabric::directory {
 public:
  scripted_directory(fabric::reactor& events, std::string& published, const entry& answer)
      : events_(events), published_(published), answer_(answer) {}

  [[nodiscard]] peer_id rank() const noexcept override { return victim_rank; }
  [[nodiscard]] peer_id size() const noexcept override { return job_size; }
  [[nodiscard]] std::string job_name() const override { return "fuzz"; }
  [[nodiscard]] const fabric::secret& job_secret() const noexcept override {
    return shared_secret();
  }
  [[nodiscard]] bool spans_hosts() const noexcept override { return false; }

  void publish(const std::string& address, std::function<void(peer_id, entry)> on_entry) override {
    published_ = fabric::whereabouts::parse(address)->socket_name;
    on_entry_ = std::move(on_entry);
  }

  void look_up(peer_id peer) noexcept override {
    pending_[peer] = events_.after({}, [this, peer] { on_entry_(peer, answer_); });
  }

  void withdraw() noexcept override { pending_ = {}; }

 private:
  fabric::reactor& events_;
  std::string& published_;
  const entry& answer_;
  std::function<void(peer_id, entry)> on_entry_;
  std::array<fabric::reactor::subscription, job_size> pending_;
};

/// Stands where the engine would, and holds the network to the order of its events.
struct witness final : fabric::link_events {
  explicit witness(milestones& notes) : reached(notes) {}

  void on_up(peer_id peer, fabric::link& opened) noexcept override {
    require(peer == victim_rank || secret_used, "a stranger gets no link");
    require(!down.at(peer) && std::exchange(links[peer], &opened) == nullptr, "a link opens once");
    reached.emplace(peer != victim_rank ? "a link" : "a rank");
  }

  void on_frame(peer_id peer, fabric::bytes frame) noexcept override {
    require(links.at(peer) != nullptr && frame.size() <= links[peer]->limits.frame,
            "a frame comes on an open link, and fits it");
    copy.assign(frame.begin(), frame.end());
    reached.emplace("a frame");
  }

  void on_shared(peer_id peer, std::uint32_t, const unique_fd&) noexcept override {
    require(links.at(peer) != nullptr, "memory comes on an open link");
    reached.emplace("memory");
  }

  void on_down(peer_id peer, fabric::failure why) noexcept override {
    require(peer != victim_rank && !std::exchange(down.at(peer), true), "a peer goes down once");
    links[peer] = nullptr;
    reached.insert(make_error_code(why.code).message());
  }

  void on_written(peer_id, fabric::transfer_id) noexcept override {}
  void on_accessed(void*) noexcept override {}

  milestones& reached;
  bool secret_used = false;
  std::array<fabric::link*, job_size> links{};
  std::array<bool, job_size> down{};
  std::vector<std::byte> copy;
};

/// The attacker's end of one socket.
class call {
 public:
  call(fabric::reactor& events, unique_fd socket, bool dialled, peer_id posing_as)
      : channel_(events, std::move(socket)), dialled_(dialled), rank_(posing_as) {}

  /// Returns whether it signed with the job's secret.
  bool greet(choices& input) {
    listen();
    greeting ours;
    ours.from = rank_;
    ours.to = victim_rank;
    for (std::uint32_t harm = input.below(16); harm > 12; --harm) {
      const auto fields = std::as_writable_bytes(std::span(&ours, 1));
      input.damage(input.flip()
                       ? fields.first(offsetof(greeting, reason) + 8)
                       : fields.subspan(offsetof(greeting, terms), input.flip() ? 8 : 200));
    }
    // Otherwise libfabric would be given an address that the fuzzer has made up.
    ours.shared_memory |= 1;
    const bool signs = input.below(16) != 1;
    ours.proof = transcript_ =
        ours.expected_proof(signs ? shared_secret() : fabric::secret("a guess"), transcript_);

    std::vector<unique_fd> descriptors;
    for (const std::size_t size :
         {fabric::shm::doorbell::size_for(job_size), fabric::shm::segment_size(ring_capacity)}) {
      if (const std::uint32_t harm = input.below(16); harm != 1) {
        descriptors.push_back(
            fabric::make_shared_memory("fuzz", harm == 2 ? input.number() % (2 * size) : size));
      }
    }
    if (!dialled_) {
      map_segment(descriptors);
    }
    channel_.send(bytes_of(ours), descriptors);
    return signs;
  }

  void send_note(choices& input) {
    const fabric::note made{static_cast<fabric::note::kind>(input.below(6)), input.below(2),
                            ~input.below(128), static_cast<std::uint32_t>(input.number())};
    std::vector<unique_fd> descriptors(input.below(4));
    std::ranges::generate(descriptors, [] { return fabric::make_shared_memory("fuzz", 1); });
    channel_.send(bytes_of(made), descriptors);
  }

  void send_garbage(choices& input) { channel_.send(input.take(input.below(64))); }

  /// Publishes a frame that may be next in sequence, on the express line, in the lane or in the
  /// ring.
  void send_frame(choices& input) {
    namespace shm = fabric::shm;
    if (!segment_) {
      return;
    }
    const std::size_t side = dialled_ ? 1 : 0;
    const auto size = static_cast<std::uint16_t>(input.flip() ? shm::frame_limit : input.number());
    shm::frame_word word{sequence_++, size, 0, 0, 0, static_cast<std::uint8_t>(input.below(8))};
    std::uint64_t* place = &header().express[side].word;
    if (const auto way = input.below(4); way == 0) {
      word.sent = ++express_sent_;
    } else if (way == 1) {
      place = &header().lanes[side][std::array{0U, 2U, 1U, 3U}[lane_sent_ % shm::lane_length]].word;
      word.sent = ++lane_sent_;
    } else {
      place = reinterpret_cast<std::uint64_t*>(segment_->data() + sizeof header() + position_ +
                                               side * (ring_capacity + shm::ring_overhang));
      position_ += (sizeof word + size + shm::line_size - 1) / shm::line_size * shm::line_size;
      position_ = position_ < ring_capacity ? position_ : 0;
    }
    shm::store_word(*place, word);
  }

  void scribble(choices& input) {
    if (segment_) {
      header().sides[input.below(2)].consumed = input.number();
      header().sides[input.below(2)].watching = input.flip();
      input.damage(std::as_writable_bytes(std::span(header().express)));
      input.damage(std::as_writable_bytes(std::span(header().copies[input.below(2)]).first(2)));
    }
    if (doorbell_) {
      doorbell_->ring(input.below(64));
    }
  }

 private:
  [[nodiscard]] fabric::shm::segment_header& header() const {
    return *reinterpret_cast<fabric::shm::segment_header*>(segment_->data());
  }

  void map_segment(const std::vector<unique_fd>& descriptors) {
    const auto size = static_cast<off_t>(fabric::shm::segment_size(ring_capacity));
    if (descriptors.size() == 2 && ::lseek(descriptors[1].get(), 0, SEEK_END) == size) {
      segment_.emplace(descriptors[1]);
    }
  }

  void listen() {
    if (const auto theirs = channel_.peek<greeting>()) {
      const std::vector<unique_fd> descriptors = channel_.consume();
      transcript_ = theirs->proof;
      rank_ = theirs->to;
      map_segment(descriptors);
      if (!descriptors.empty()) {
        doorbell_.emplace(descriptors[0]);
      }
    }
  }

  fabric::channel channel_;
  bool dialled_;
  peer_id rank_;
  fabric::signature transcript_{};
  std::optional<fabric::mapping> segment_;
  std::optional<fabric::shm::doorbell> doorbell_;
  /// Frame numbers start 101 below the wrap.
  std::uint16_t sequence_ = 0xffff - 100;
  std::uint8_t express_sent_ = 0;
  std::uint8_t lane_sent_ = 0;
  std::size_t position_ = 0;
};

class siege {
 public:
  siege(choices input, milestones& reached) : input_(input), events_(reached) {
    victim_ = fabric::join_job(
        {.provider = {}, .interface = {}, .peer_timeout = std::chrono::seconds(input_.below(2))},
        [this](fabric::reactor& events, const fabric::network_settings&) {
          return std::make_unique<scripted_directory>(events, door_, entry_);
        });
    victim_->attach(events_);
  }

  void run() {
    for (int moves = 0; moves < 64 && !input_.empty(); ++moves) {
      const std::uint32_t move = input_.below(32);
      if (move < 4 || calls_.empty()) {
        begin_call(input_.below(2) * 2);
      } else if (move < 10) {
        act_as_victim(input_.below(2) * 2);
      } else {
        attack(move);
      }
      if (input_.below(8) != 1) {
        serve();
      }
    }
    calls_.clear();
    serve();
    require(events_.links[0] == nullptr && events_.links[2] == nullptr,
            "a link ends when its socket closes");
  }

 private:
  void serve() {
    for (int rounds = 0; rounds < 64 && (victim_->poll(rounds == 0) || victim_->check_events());
         ++rounds) {
    }
    while (unique_fd socket = listener_.accept()) {
      calls_.emplace_front(own_events_, std::move(socket), false, 0);
    }
  }

  void begin_call(peer_id peer) {
    if (input_.flip() && !left_) {
      victim_->connect(peer);
    } else if (unique_fd socket = fabric::connect_locally(door_, SOCK_STREAM | SOCK_NONBLOCK)) {
      calls_.emplace_front(own_events_, std::move(socket), true, peer);
      events_.secret_used |= calls_.front().greet(input_);
    }
  }

  void attack(std::uint32_t move) {
    if (move == 10) {
      calls_.splice(calls_.end(), calls_, calls_.begin());
    } else if (move == 11) {
      calls_.pop_front();
    } else if (move == 12) {
      calls_.front().send_garbage(input_);
    } else if (move < 16) {
      calls_.front().send_note(input_);
    } else if (move < 19) {
      calls_.front().scribble(input_);
    } else if (move < 25) {
      for (std::uint32_t frames = 1U << input_.below(7); frames != 0; --frames) {
        calls_.front().send_frame(input_);
      }
    } else {
      events_.secret_used |= calls_.front().greet(input_);
    }
  }

  void act_as_victim(peer_id peer) {
    static const std::vector<std::byte> data(fabric::shm::frame_limit);
    fabric::link* const link = events_.links[peer];
    const std::uint32_t move = input_.below(16);
    if (move == 0 && !std::exchange(left_, true)) {
      victim_->leave();
    } else if (move == 1) {
      entry_ = fabric::failure{errc::peer_failed, "is gone"};
    } else if (move == 2) {
      entry_ = input_.flip() ? "1,cofab-nobody" : "unreadable";
    } else if (move < 5) {
      victim_->arm({});
      victim_->disarm();
    } else if (link != nullptr && move == 5) {
      victim_->drop(peer, {errc::receiver_not_ready, "is dropped"});
    } else if (link != nullptr && move < 8) {
      const fabric::transfer_id id{static_cast<std::uint32_t>(input_.number()), input_.below(2)};
      link->copier()->claim(id);
    } else if (link != nullptr) {
      const auto frame = std::span(data).first(1 + input_.number() % data.size());
      for (std::uint32_t frames = 1U << input_.below(7); frames != 0; --frames) {
        link->transmit({}, frame);
      }
    }
  }

  choices input_;
  witness events_;
  fabric::reactor own_events_;
  fabric::local_listener listener_{SOCK_STREAM};
  fabric::directory::entry entry_ = fabric::whereabouts{1, listener_.name(), {}}.str();
  std::string door_;
  std::unique_ptr<fabric::network> victim_;
  bool left_ = false;
  std::list<call> calls_;
};

}  // namespace

void handshake(choices input, milestones& reached) { siege(input, reached).run(); }

}  // namespace cofab::fuzz
