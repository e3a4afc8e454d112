#include "devices/virtio/runner.h"

#include <algorithm>

#include "base/bits.h"
#include "base/poll_set.h"
#include "base/thread.h"
#include "devices/virtio/discard.h"

namespace kvmcore::virtio {
namespace {

// Bits of the interrupt status.
constexpr uint8_t kUsedBuffer = 1;
constexpr uint8_t kConfigChange = 2;

const RegisterSlot* Find(std::span<const RegisterSlot> layout, uint64_t offset, size_t size) {
  const auto slot = std::ranges::find(layout, offset, &RegisterSlot::offset);
  return slot != layout.end() && slot->size == size ? &*slot : nullptr;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Runner>> Runner::Start(std::shared_ptr<VirtioDevice> device,
                                                      const Environment& environment,
                                                      Interrupt interrupt) {
  std::unique_ptr<Runner> runner(new Runner(std::move(device), environment, std::move(interrupt)));
  const VirtioIdentity& identity = runner->identity_;
  if (identity.type < 1 || identity.type > 63 || identity.queues < 1 ||
      identity.queues > kMaxQueues || identity.features >> 24 != 0) {
    return InvalidArgument(
        "{} needs a type from 1 to 63, 1 to {} queues, and features below bit 24", identity.name,
        kMaxQueues);
  }
  RETURN_IF_ERROR(runner->doorbell_.status());
  RETURN_IF_ERROR(runner->mailbox_.status());
  runner->state_.queues.resize(identity.queues);
  ASSIGN_OR_RETURN(runner->thread_, StartThread(fmt::format("virtio-{}", identity.type),
                                                [self = runner.get()] { self->Run(); }));
  return runner;
}

Runner::Runner(std::shared_ptr<VirtioDevice> device, Environment environment, Interrupt interrupt)
    : device_(std::move(device)),
      environment_(std::move(environment)),
      interrupt_(std::move(interrupt)) {}

Runner::~Runner() {
  if (thread_.joinable()) mailbox_.Post([this] { closing_ = true; });
}

void Runner::Run() {
  PollSet poller;
  while (!closing_) {
    if (serving() && Turn()) poller.WakeWithin({});
    if (serving()) device_->Watch(poller);
    poller.Add(doorbell_.fd(), POLLIN, [this](int) { doorbell_.Clear(); });
    // Last, since a reset does away with what the device's callbacks use.
    poller.Add(mailbox_.fd(), POLLIN, [this](int) { mailbox_.Drain(); });
    poller.Wait();
  }
  Reset();
}

bool Runner::Turn() {
  device_->Serve(*this);
  bool again = false;
  for (Queue& queue : queues_) again |= queue.EndTurn();
  if (state_.status & kNeedsReset) {
    Drain();
    device_->Reset();
  }
  return again;
}

void Runner::Activate() {
  for (size_t i = 0; i < state_.queues.size(); ++i) {
    queues_.emplace_back(
        environment_.memory, environment_.pager, state_.queues[i], features(),
        Queue::Callbacks{
            .interrupt = [this, i] { Raise(kUsedBuffer, state_.queues[i].vector); },
            .fail = [this,
                     i](const auto& why) { Fail(WithContext(fmt::format("queue {}", i), why)); },
            .wake = [this] { doorbell_.Signal(); }});
  }
  device_->Activate(*this);
}

void Runner::Drain() {
  if (queues_.empty()) return;
  device_->Drain(*this);
  for (size_t i = 0; i < queues_.size(); ++i) {
    queues_[i].Publish();
    state_.queues[i].position = queues_[i].position();
    state_.queues[i].unanswered = queues_[i].unanswered();
  }
}

void Runner::Reset() {
  for (Queue& queue : queues_) queue.Stop();
  Drain();
  if (!queues_.empty()) device_->Reset();
  queues_.clear();
  state_ = {.queues = std::vector<QueueState>(identity_.queues)};
  interrupt_status_ = 0;
}

void Runner::Raise(uint8_t cause, uint16_t vector) {
  interrupt_status_ |= cause;
  interrupt_(vector);
}

void Runner::NotifyConfigChange() {
  ++state_.config_generation;
  Raise(kConfigChange, state_.config_vector);
}

absl::Status Runner::Discard(GuestRange range) {
  return DiscardRange(environment_.memory, environment_.pager, range);
}

void Runner::Fail(const absl::Status& why) {
  if (state_.status & kNeedsReset) return;
  state_.status |= kNeedsReset;
  for (Queue& queue : queues_) queue.Stop();
  if (environment_.on_failure) {
    environment_.on_failure(WithContext(identity_.name + " needs a reset", why));
  }
  Raise(kConfigChange, state_.config_vector);
}

void Runner::Read(std::span<const RegisterSlot> layout, uint64_t offset,
                  std::span<std::byte> data) {
  const RegisterSlot* slot = Find(layout, offset, data.size());
  if (slot == nullptr) return;
  Call([&] { StoreLittleEndian(ReadRegister(state_, offered_, slot->name), data); });
}

void Runner::Write(std::span<const RegisterSlot> layout, uint64_t offset,
                   std::span<const std::byte> data) {
  const RegisterSlot* slot = Find(layout, offset, data.size());
  if (slot == nullptr) return;
  Call([&, value = static_cast<uint32_t>(LoadLittleEndian(data))] {
    if (slot->name == Register::kStatus && value == 0) Reset();
    WriteRegister(state_, offered_, slot->name, value);
    if (state_.status & kDriverOk && queues_.empty()) Activate();
    const size_t selected = state_.queue_select;
    if (selected < queues_.size() && !state_.queues[selected].ready) queues_[selected].Stop();
  });
}

void Runner::ReadConfig(uint64_t offset, std::span<std::byte> data) {
  Call([&] {
    const std::string config = device_->Config();
    if (offset < config.size())
      config.copy(reinterpret_cast<char*>(data.data()), data.size(), offset);
  });
}

void Runner::WriteConfig(uint64_t offset, std::span<const std::byte> data) {
  Call([&] {
    if (offset + data.size() <= device_->Config().size()) device_->WriteConfig(offset, data);
  });
}

void Runner::AllowDma(bool allowed) {
  Call([&] {
    if (std::exchange(dma_allowed_, allowed) && !allowed) Drain();
  });
}

State Runner::Suspend() {
  State saved;
  Call([&] {
    suspended_ = true;
    Drain();
    saved = state_;
    saved.interrupt_status = interrupt_status_;
    saved.device = device_->Save();
  });
  return saved;
}

void Runner::Resume() {
  mailbox_.Post([this] { suspended_ = false; });
}

// The rings and vectors are checked where a driver's are, when they are used.
absl::Status Runner::Restore(const State& state) {
  const auto is_overfull = [](const QueueState& queue) {
    return queue.unanswered.size() > kMaxQueueSize;
  };
  if (state.queues.size() != identity_.queues || std::ranges::any_of(state.queues, is_overfull) ||
      (state.status & (kFeaturesOk | kDriverOk) &&
       !AreAcceptable(state.driver_features, offered_))) {
    return InvalidArgument("the saved queues or features are not those of {}", identity_.name);
  }
  absl::Status restored;
  Call([&] {
    restored = device_->Restore(state.device);
    if (!restored.ok()) return;
    suspended_ = true;
    state_ = state;
    interrupt_status_ = state.interrupt_status;
    if (state_.status & kDriverOk) Activate();
  });
  return restored;
}

}  // namespace kvmcore::virtio
