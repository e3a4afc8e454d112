#include "store/courier.h"

#include <poll.h>

#include <cstring>

#include "base/thread.h"
#include "helper_process.h"

namespace vmm {
namespace {

using kvmcore::MutexLock;

absl::Status HungUp() { return absl::CancelledError("the guest has been stopped"); }

// Unsetting a variable would leave its text in our memory.
void WipeCredentials() {
  for (const char* name : {"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"}) {
    if (char* value = std::getenv(name)) explicit_bzero(value, std::strlen(value));
  }
}

}  // namespace

absl::StatusOr<std::shared_ptr<Courier>> Courier::Start(const CourierOrder& order) {
  std::signal(SIGPIPE, SIG_IGN);  // Either process may write to the other after its end.
  ASSIGN_OR_RETURN(kvmcore::Fd line,
                   StartHelper([&](kvmcore::Fd end) { ServeAsCourier(std::move(end), order); }));
  WipeCredentials();
  std::shared_ptr<Courier> courier(new Courier(std::move(line)));
  RETURN_IF_ERROR(courier->hung_up_.status());
  return courier;
}

Courier::~Courier() {
  HangUp();
  thread_ = {};
  // It may be waiting to send us something.
  const auto give_up = std::chrono::steady_clock::now() + std::chrono::seconds(1);
  pollfd ready = {.fd = line_.fd(), .events = POLLIN, .revents = 0};
  while (std::chrono::steady_clock::now() < give_up) {
    if (poll(&ready, 1, 50) > 0 && !line_.Receive(/*takes_files=*/false)) break;
  }
}

void Courier::HangUp() {
  {
    const MutexLock lock(mutex_);
    if (absl::IsCancelled(std::exchange(end_, HungUp()))) return;
    on_warning_ = nullptr;
    answered_.NotifyAll();
  }
  hung_up_.Signal();
  line_.Send({.head = {.kind = Letter::Kind::kGoodbye}});
}

absl::StatusOr<Letter> Courier::Next(bool takes_files) {
  std::array<pollfd, 2> ready = {{{hung_up_.fd(), POLLIN, 0}, {line_.fd(), POLLIN, 0}}};
  while (TEMP_FAILURE_RETRY(poll(ready.data(), ready.size(), -1)) > 0 && ready[0].revents == 0) {
    std::optional<Letter> letter = line_.Receive(takes_files);
    if (!letter) return kvmcore::Internal("the process that fetches from the store has ended");
    if (letter->head.kind != Letter::Kind::kWarning) return *std::move(letter);
    const MutexLock lock(mutex_);
    if (on_warning_) on_warning_(letter->status());
  }
  return HungUp();
}

absl::StatusOr<kvmcore::Snapshot> Courier::Await(
    std::function<void(const absl::Status&)> on_warning) {
  {
    const MutexLock lock(mutex_);
    RETURN_IF_ERROR(end_);
    on_warning_ = std::move(on_warning);
  }
  kvmcore::store::StandIns stand_ins;
  while (!stand_ins.state) {
    ASSIGN_OR_RETURN(Letter letter, Next(/*takes_files=*/true));
    RETURN_IF_ERROR(letter.status());
    const bool is_a_layer = letter.head.kind == Letter::Kind::kLayer;
    if (letter.files.size() != (is_a_layer ? 2 : 1)) {
      return kvmcore::ResourceExhausted("out of descriptors; raise ulimit -n");
    }
    if (is_a_layer) {
      stand_ins.layers.push_back({.image = letter.head.layer,
                                  .path = letter.body,
                                  .index = std::move(letter.files[0]),
                                  .chunks = std::move(letter.files[1])});
    } else {
      stand_ins.state = std::move(letter.files[0]);
    }
  }
  ASSIGN_OR_RETURN(thread_, kvmcore::StartThread("courier", [this] { TakeAnswers(); }));
  return std::move(stand_ins).Open(shared_from_this());
}

void Courier::TakeAnswers() {
  while (true) {
    absl::StatusOr<Letter> letter = Next(/*takes_files=*/false);
    const MutexLock lock(mutex_);
    answered_.NotifyAll();
    end_.Update(letter.status());
    if (!letter.ok()) return;
    const uint32_t tag = letter->head.tag;
    answers_.emplace(tag, *std::move(letter));
  }
}

absl::Status Courier::Read(uint32_t layer, uint32_t chunk, std::span<std::byte> stored) {
  Letter::Head read = {.kind = Letter::Kind::kRead,
                       .layer = layer,
                       .first = chunk,
                       .last = static_cast<uint32_t>(stored.size())};
  {
    const MutexLock lock(mutex_);
    RETURN_IF_ERROR(end_);
    read.tag = next_tag_++;
  }
  line_.Send({.head = read});

  const MutexLock lock(mutex_);
  while (!answers_.contains(read.tag) && end_.ok()) answered_.Wait(mutex_);
  RETURN_IF_ERROR(end_);
  const Letter answer = std::move(answers_.extract(read.tag).mapped());
  RETURN_IF_ERROR(answer.status());
  if (answer.body.size() != stored.size()) return kvmcore::Internal("a chunk came cut short");
  std::memcpy(stored.data(), answer.body.data(), stored.size());
  return absl::OkStatus();
}

void Courier::Advise(uint32_t layer, uint32_t first, uint32_t last) {
  line_.Send(
      {.head = {.kind = Letter::Kind::kAdvise, .layer = layer, .first = first, .last = last}});
}

}  // namespace vmm
