#include <cofab/error.hpp>
#include <cofab/result.hpp>
#include <cofab/task.hpp>
#include <cofab/when_any.hpp>

namespace cofab {
namespace {

class category final : public std::error_category {
 public:
  [[nodiscard]] const char* name() const noexcept override { return "cofab"; }

  [[nodiscard]] std::string message(int value) const override {
    switch (static_cast<errc>(value)) {
      case errc::cancelled:
        return "cancelled";
      case errc::timed_out:
        return "timed out";
      case errc::truncated:
        return "message truncated";
      case errc::peer_failed:
        return "peer failed";
      case errc::peer_closed:
        return "peer closed";
      case errc::receiver_not_ready:
        return "receiver not ready";
      case errc::handshake_refused:
        return "handshake refused";
      case errc::bad_epoch:
        return "bad epoch";
      case errc::epoch_aborted:
        return "epoch aborted";
      case errc::out_of_range:
        return "out of range";
      case errc::invalid_argument:
        return "invalid argument";
      case errc::unsupported:
        return "unsupported";
      case errc::limit_exceeded:
        return "limit exceeded";
      case errc::exception:
        return "an exception was thrown";
    }
    return "unknown error";
  }
};

}  // namespace

const std::error_category& error_category() noexcept {
  static const category instance;
  return instance;
}

namespace detail {

void throw_error(errc code, const char* context) { throw error(code, context); }

std::string context_of(const std::exception& cause) {
  std::string text = cause.what();
  if (const auto* ours = dynamic_cast<const error*>(&cause)) {
    const std::string suffix = ": " + ours->code().message();
    text.resize(text.size() - (text.ends_with(suffix) ? suffix.size() : 0));
  }
  return text;
}

void throw_cancelled() { throw error(errc::cancelled, "wait in a cancelled task"); }

void throw_spent_task() {
  throw error(errc::invalid_argument, "this task is empty, or has been awaited before");
}

void rethrow_as_timeout() {
  try {
    throw;
  } catch (const error& cause) {
    if (cause.code() != errc::cancelled) {
      throw;
    }
    throw error(errc::timed_out, context_of(cause), cause.peer());
  }
}

outcome::outcome(std::exception_ptr failure) : exception_(std::move(failure)) {
  try {
    throw_if_failed();
  } catch (const cofab::error& thrown) {
    code_ = thrown.code();
    peer_ = thrown.peer();
  } catch (const std::system_error& thrown) {
    code_ = thrown.code();
  } catch (...) {
    code_ = errc::exception;
  }
}

std::string outcome::message() const {
  try {
    throw_if_failed();
    return {};
  } catch (const std::exception& thrown) {
    return thrown.what();
  } catch (...) {
    return "an exception that is not a std::exception";
  }
}

}  // namespace detail
}  // namespace cofab
