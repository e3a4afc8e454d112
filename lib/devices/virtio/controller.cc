#include "devices/virtio/controller.h"

#include <algorithm>

#include "base/bits.h"
#include "base/status.h"

namespace kvmcore::virtio {
namespace {

// Bits of the interrupt status.
constexpr uint8_t kUsedBuffer = 1;
constexpr uint8_t kConfigChange = 2;

const RegisterSlot* Find(std::span<const RegisterSlot> layout, uint64_t offset, size_t size) {
  const auto slot = std::ranges::find(layout, offset, &RegisterSlot::offset);
  return slot != layout.end() && slot->size == size ? &*slot : nullptr;
}

State StateAfterReset(const VirtioIdentity& identity) {
  return {.queues = std::vector<QueueState>(identity.queues)};
}

bool IsLive(const State& state) { return (state.status & kDriverOk) != 0; }

// The rings and vectors are checked where a driver's are, when they are used.
bool CouldBeOf(const State& state, const VirtioIdentity& identity, uint64_t offered_features) {
  const auto is_overfull = [](const QueueState& queue) {
    return queue.unanswered.size() > kMaxQueueSize;
  };
  if (state.queues.size() != identity.queues) return false;
  if (std::ranges::any_of(state.queues, is_overfull)) return false;
  const bool features_are_settled = (state.status & (kFeaturesOk | kDriverOk)) != 0;
  return !features_are_settled || AreAcceptable(state.driver_features, offered_features);
}

}  // namespace

Controller::Controller(std::unique_ptr<QueueService> service, Interrupt interrupt)
    : interrupt_(std::move(interrupt)),
      offered_features_(service->identity().features | kVersion1 | kIndirectDescriptors |
                        kEventIndex),
      state_(StateAfterReset(service->identity())),
      service_(std::move(service)) {
  service_->Connect(*this);
}

State Controller::CopyOfState() const {
  const MutexLock lock(mutex_);
  return state_;
}

void Controller::Read(std::span<const RegisterSlot> layout, uint64_t offset,
                      std::span<std::byte> data) {
  const RegisterSlot* slot = Find(layout, offset, data.size());
  if (slot == nullptr) return;
  const MutexLock lock(mutex_);
  StoreLittleEndian(ReadRegister(state_, offered_features_, slot->name), data);
}

void Controller::Write(std::span<const RegisterSlot> layout, uint64_t offset,
                       std::span<const std::byte> data) {
  const RegisterSlot* slot = Find(layout, offset, data.size());
  if (slot == nullptr) return;
  const auto value = static_cast<uint32_t>(LoadLittleEndian(data));
  const MutexLock in_order(write_mutex_);
  if (slot->name == Register::kStatus && value == 0) {
    Reset();
    return;
  }

  const bool was_live = IsLive(CopyOfState());
  {
    const MutexLock lock(mutex_);
    WriteRegister(state_, offered_features_, slot->name, value);
  }
  const State now = CopyOfState();
  if (!was_live && IsLive(now)) service_->Activate(now.driver_features, now.queues);
  if (slot->name == Register::kQueueReady && value == 0) service_->StopQueue(now.queue_select);
}

void Controller::Reset() {
  service_->Reset();
  const MutexLock lock(mutex_);
  state_ = StateAfterReset(service_->identity());
  interrupt_status_ = 0;
}

void Controller::ReadConfig(uint64_t offset, std::span<std::byte> data) {
  const std::string config = service_->Config();
  if (offset >= config.size()) return;
  config.copy(reinterpret_cast<char*>(data.data()), data.size(), offset);
}

void Controller::Raise(uint8_t cause, uint16_t vector) {
  interrupt_status_ |= cause;
  interrupt_(vector);
}

void Controller::OnUsedBuffers(size_t queue) {
  uint16_t vector = kNoVector;
  {
    const MutexLock lock(mutex_);
    vector = state_.queues[queue].vector;
  }
  Raise(kUsedBuffer, vector);
}

void Controller::OnConfigChange() {
  {
    const MutexLock lock(mutex_);
    ++state_.config_generation;
  }
  Raise(kConfigChange, CopyOfState().config_vector);
}

void Controller::OnFailure() {
  {
    const MutexLock lock(mutex_);
    state_.status |= kNeedsReset;
  }
  Raise(kConfigChange, CopyOfState().config_vector);
}

State Controller::Save() {
  State saved = CopyOfState();
  saved.interrupt_status = interrupt_status_;
  service_->Save(saved);
  return saved;
}

absl::Status Controller::CheckCouldRestore(const State& state) const {
  const VirtioIdentity& identity = service_->identity();
  if (CouldBeOf(state, identity, offered_features_)) return absl::OkStatus();
  return InvalidArgument("the saved queues or features are not those of {}", identity.name);
}

absl::Status Controller::Restore(const State& state) {
  RETURN_IF_ERROR(CheckCouldRestore(state));
  service_->Suspend();
  RETURN_IF_ERROR(service_->Restore(state.device));
  {
    const MutexLock lock(mutex_);
    state_ = state;
  }
  interrupt_status_ = state.interrupt_status;
  const bool has_failed = (state.status & kNeedsReset) != 0;
  if (IsLive(state) && !has_failed) service_->Activate(state.driver_features, state.queues);
  return absl::OkStatus();
}

}  // namespace kvmcore::virtio
