#include "devices/virtio/runner.h"

#include "base/poll_set.h"
#include "base/thread.h"

namespace kvmcore::virtio {
namespace {

absl::Status CheckIdentity(const VirtioIdentity& identity) {
  const bool type_fits = identity.type >= 1 && identity.type <= 63;
  const bool queues_fit = identity.queues >= 1 && identity.queues <= kMaxQueues;
  const bool features_fit = identity.features >> 24 == 0;
  if (type_fits && queues_fit && features_fit) return absl::OkStatus();
  return InvalidArgument("{} needs a type from 1 to 63, 1 to {} queues, and features below bit 24",
                         identity.name, kMaxQueues);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Runner>> Runner::Start(std::shared_ptr<VirtioDevice> device,
                                                      const Environment& environment) {
  std::unique_ptr<Runner> runner(new Runner(std::move(device), environment));
  RETURN_IF_ERROR(CheckIdentity(runner->identity_));
  RETURN_IF_ERROR(runner->doorbell_.status());
  RETURN_IF_ERROR(runner->mailbox_.status());
  const std::string name = fmt::format("virtio-{}", runner->identity_.type);
  ASSIGN_OR_RETURN(runner->thread_, StartThread(name, [self = runner.get()] { self->Run(); }));
  return runner;
}

Runner::~Runner() {
  if (thread_.joinable()) Post([this] { closing_ = true; });
}

void Runner::Run() {
  PollSet poller;
  Lingering lingering(std::chrono::microseconds(100));
  while (!closing_) {
    if (is_serving() && Turn()) poller.WakeWithin({});
    if (is_serving()) device_->Watch(poller);
    poller.Add(doorbell_.fd(), POLLIN, [this](int) { doorbell_.Clear(); });
    // Last, since a reset does away with what the device's callbacks use.
    poller.Add(mailbox_.fd(), POLLIN, [this](int) { mailbox_.Drain(); });
    poller.Wait(lingering);
  }
  ForgetDriver();
}

bool Runner::Turn() {
  device_->Serve(*this);
  bool has_more = false;
  for (Queue& queue : queues_) has_more |= queue.EndTurn();
  if (failed_) {
    Drain();
    device_->Reset();
  }
  return has_more;
}

void Runner::AddQueue(const QueueState& state) {
  const size_t index = queues_.size();
  const auto fail = [this, index](const absl::Status& why) {
    Fail(WithContext(fmt::format("queue {}", index), why));
  };
  const Queue::Callbacks callbacks = {.interrupt = [this, index] { Interrupt(index); },
                                      .fail = fail,
                                      .wake = [this] { doorbell_.Signal(); },
                                      .counters = &counters_};
  // Under a pager, a queue for each vCPU must not multiply what the device pins.
  const uint64_t max_bytes =
      environment_.pager ? kPagedBytesInFlight / DivideUp(identity_.queues, 2) : kBytesInFlight;
  queues_.emplace_back(environment_.memory, environment_.pager, state, features_, max_bytes,
                       callbacks);
}

void Runner::Interrupt(size_t queue) {
  counters_.CountInterrupt();
  listener_->OnUsedBuffers(queue);
}

void Runner::Drain() {
  if (!is_active()) return;
  device_->Drain(*this);
  for (Queue& queue : queues_) queue.Publish();
}

void Runner::ForgetDriver() {
  for (Queue& queue : queues_) queue.Stop();
  Drain();
  if (is_active()) device_->Reset();
  queues_.clear();
  failed_ = false;
}

absl::Status Runner::Discard(GuestRange range) {
  return DiscardRange(environment_.memory, environment_.managed, range);
}

void Runner::Fail(const absl::Status& why) {
  if (std::exchange(failed_, true)) return;
  for (Queue& queue : queues_) queue.Stop();
  if (environment_.on_failure) {
    environment_.on_failure(WithContext(identity_.name + " needs a reset", why));
  }
  listener_->OnFailure();
}

std::string Runner::Config() {
  std::string config;
  Call([&] { config = device_->Config(); });
  return config;
}

void Runner::WriteConfig(uint64_t offset, std::span<const std::byte> bytes) {
  Call([&] {
    if (offset + bytes.size() <= device_->Config().size()) device_->WriteConfig(offset, bytes);
  });
}

void Runner::Activate(uint64_t features, std::span<const QueueState> queues) {
  Call([&] {
    features_ = features;
    for (const QueueState& state : queues) AddQueue(state);
    device_->Activate(*this);
  });
}

void Runner::StopQueue(size_t queue) {
  Call([&] {
    if (queue < queues_.size()) queues_[queue].Stop();
  });
}

void Runner::Reset() {
  Call([this] { ForgetDriver(); });
}

void Runner::AllowDma(bool allowed) {
  Call([&] {
    const bool was_allowed = std::exchange(dma_allowed_, allowed);
    if (was_allowed && !allowed) Drain();
  });
}

void Runner::Suspend() {
  Call([this] {
    suspended_ = true;
    Drain();
  });
}

void Runner::Resume() {
  Post([this] { suspended_ = false; });
}

void Runner::Save(State& state) {
  Call([&] {
    state.device = device_->Save();
    for (size_t i = 0; i < queues_.size(); ++i) {
      state.queues[i].position = queues_[i].position();
      state.queues[i].unanswered = queues_[i].unanswered();
    }
  });
}

absl::Status Runner::Restore(const std::string& device_state) {
  absl::Status restored;
  Call([&] { restored = device_->Restore(device_state); });
  return restored;
}

}  // namespace kvmcore::virtio
