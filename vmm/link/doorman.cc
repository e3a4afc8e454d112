#include "link/doorman.h"

#include <poll.h>

#include <future>
#include <list>

#include "base/status.h"
#include "helper_process.h"

namespace vmm {
namespace {

using kvmcore::Fd;

// The doorman's first message begins with one of these, and then has its address or its error.
constexpr char kIsListening = '+';
constexpr char kHasFailed = '-';

constexpr size_t kMaxCallers = 64;
constexpr int kLongestSilenceMilliseconds = 600'000;  // A source may first have a save to finish.
constexpr int kMaxComplaints = 20;  // Anyone who can connect could otherwise fill the log.

class Door {
 public:
  explicit Door(Fd line) : line_(std::move(line)) {}

  void Attend(const Address& address, const std::optional<TlsFiles>& tls) {
    if (const absl::Status opened = Open(address, tls); !opened.ok()) {
      Tell(kHasFailed + std::string(opened.message()));
      return;
    }
    Tell(kIsListening + listener_->address().ToText());
    while (AwaitCaller()) {
      if (Fd socket = listener_->Accept()) Admit(std::move(socket));
    }
    listener_.reset();
  }

 private:
  absl::Status Open(const Address& address, const std::optional<TlsFiles>& tls) {
    if (tls) {
      ASSIGN_OR_RETURN(tls_, Tls::Create(*tls));
    }
    ASSIGN_OR_RETURN(Listener listener, Listener::Open(address));
    listener_ = std::make_unique<Listener>(std::move(listener));
    return absl::OkStatus();
  }

  void Tell(const std::string& message, std::span<const int> descriptors = {}) const {
    kvmcore::SendWithDescriptors(line_, "vmm", message, descriptors).IgnoreError();
  }
  void Pass(Fd socket) const { Tell("!", std::array{socket.get()}); }

  // False once we are no longer needed.
  bool AwaitCaller() const {
    std::array<pollfd, 2> ready = {{{line_.get(), POLLIN, 0}, {listener_->fd(), POLLIN, 0}}};
    return TEMP_FAILURE_RETRY(poll(ready.data(), ready.size(), -1)) > 0 && ready[0].revents == 0;
  }

  // Each caller has a thread, so that one that stalls keeps nobody out.
  void Admit(Fd socket) {
    callers_.remove_if([](const std::future<void>& caller) {
      return caller.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
    });
    if (callers_.size() == kMaxCallers) return;
    callers_.push_back(
        std::async(std::launch::async, &Door::PassOnceItSpeaks, this, std::move(socket)));
  }

  // False if it stays silent, or we are no longer needed.
  bool AwaitFirstWord(const Fd& socket) const {
    std::array<pollfd, 2> ready = {{{line_.get(), POLLIN, 0}, {socket.get(), POLLIN, 0}}};
    const int count = poll(ready.data(), ready.size(), kLongestSilenceMilliseconds);
    return count > 0 && ready[0].revents == 0;
  }

  void PassOnceItSpeaks(Fd socket) {
    if (!AwaitFirstWord(socket)) return;
    if (!tls_) {
      Pass(std::move(socket));
      return;
    }
    const absl::StatusOr<std::unique_ptr<Tunnel>> tunnel = tls_->Accept(std::move(socket));
    if (tunnel.ok()) {
      Fd plain = (*tunnel)->TakePlainSocket();
      if (AwaitFirstWord(plain)) Pass(std::move(plain));  // The handshake was only `vmm ctl`'s.
    }
    const absl::Status ended = tunnel.ok() ? (*tunnel)->Finish() : tunnel.status();
    if (ended.ok() || ++complaints_ > kMaxComplaints) return;
    std::fputs(fmt::format("vmm: warning: {}\n", std::string(ended.message())).c_str(), stderr);
  }

  const Fd line_;
  std::unique_ptr<Tls> tls_;
  std::unique_ptr<Listener> listener_;
  std::atomic<int> complaints_ = 0;
  std::list<std::future<void>> callers_;
};

}  // namespace

absl::StatusOr<Doorman> Doorman::Start(const Address& address, const std::optional<TlsFiles>& tls) {
  Doorman doorman;
  ASSIGN_OR_RETURN(doorman.line_,
                   StartHelper([&](Fd line) { Door(std::move(line)).Attend(address, tls); }));

  std::string first(8192, '\0');
  const ssize_t size = read(doorman.line_.get(), first.data(), first.size());
  if (size <= 0) return kvmcore::Internal("the process that listens has ended");
  doorman.address_ = first.substr(1, size - 1);
  if (first[0] == kHasFailed) return absl::FailedPreconditionError(doorman.address_);
  return doorman;
}

absl::StatusOr<Fd> Doorman::Next() const {
  pollfd ready = {.fd = line_.get(), .events = POLLIN, .revents = 0};
  if (poll(&ready, 1, 100) <= 0) return absl::DeadlineExceededError("nobody has connected");
  char mark = 0;
  std::vector<Fd> received;
  kvmcore::ReceiveWithDescriptors(line_.get(), {.iov_base = &mark, .iov_len = 1}, 1, received);
  if (received.empty()) return kvmcore::Internal("the process that listens has ended");
  return std::move(received[0]);
}

}  // namespace vmm
