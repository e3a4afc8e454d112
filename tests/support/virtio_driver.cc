#include "support/virtio_driver.h"

#include <cstring>

#include "support/must.h"

namespace kvmcore {
namespace {

constexpr uint64_t kEcam = 0xe000'0000;
constexpr uint64_t kMmio = 0xe100'0000;
constexpr uint64_t kEventIndex = 1 << 29;

}  // namespace

VirtioDriver::VirtioDriver(const std::shared_ptr<VirtioDevice>& device,
                           const DriverOptions& options)
    : options_(options) {
  if (std::optional<PagerOptions> paged = options.pager) {
    paged->size = options.memory;
    pager_ = Must(Pager::Create(memory_, *paged));
  }
  ram_ = pager_ ? pager_->host() : Must(HostMemory::Anonymous(options.memory));
  Must(memory_.Create(GuestAddress(0), ram_));
  Plug(device);
  if (pci_) SetUpPci();
  Initialize();
}

void VirtioDriver::Plug(const std::shared_ptr<VirtioDevice>& device) {
  const auto note_failure = [this](const absl::Status& why) {
    const std::scoped_lock lock(mutex_);
    failure_ = why.ToString();
  };
  std::unique_ptr<virtio::Runner> runner = Must(virtio::Runner::Start(
      device, {.memory = memory_, .pager = pager_.get(), .on_failure = note_failure}));
  runner_ = runner.get();
  bus_ = {};
  wiring_.doorbells.clear();
  if (options_.transport == Transport::kPci) {
    pci::RootBus& root = root_.emplace(kPciWindow);
    pci_ = Must(virtio::PciTransport::Create(std::move(runner), wiring_, root.NextPlace()));
    root.Add(*pci_);
    Must(bus_.Add(kEcam, pci::RootBus::kEcamSize, root.ecam()));
    Must(bus_.Add(kPciWindow.start.value(), kPciWindow.size, root.memory()));
  } else {
    mmio_ =
        Must(virtio::MmioTransport::Create(std::move(runner), wiring_, {GuestAddress(kMmio), 5}));
    Must(bus_.Add(kMmio, 4_KiB, *mmio_));
    notify_ = kMmio + 0x50;
    config_ = kMmio + 0x100;
  }
}

virtio::State VirtioDriver::Save() {
  runner().Suspend();
  return controller().Save();
}

void VirtioDriver::Migrate(const std::shared_ptr<VirtioDevice>& device) {
  const virtio::State state = Save();
  const virtio::PciState pci_state = pci_ ? pci_->Save() : virtio::PciState();
  Plug(device);
  if (pci_) Must(pci_->Restore(pci_state));
  Must(controller().Restore(state));
  runner().Resume();
}

uint64_t VirtioDriver::Access(uint64_t address, size_t size, std::optional<uint64_t> value) {
  uint64_t word = value.value_or(0);
  bus_.Access(address, value.has_value(), WritableBytesOf(word).first(size));
  return word;
}

uint64_t VirtioDriver::Pci(uint64_t offset, size_t size, std::optional<uint64_t> value) {
  return Access(kEcam + (1 << 15) + offset, size, value);
}

uint64_t VirtioDriver::FindCapability(uint8_t kind) {
  for (uint64_t at = Pci(0x34, 1); at != 0; at = Pci(at + 1, 1)) {
    if (kind == 0 ? Pci(at, 1) == 0x11 : Pci(at, 1) == 9 && Pci(at + 3, 1) == kind) return at;
  }
  throw std::runtime_error("a capability is missing");
}

// Vector n sends data 100 + n.
void VirtioDriver::SetUpPci() {
  Pci(0x04, 2, 0b110);
  const uint64_t bar = Pci(0x10, 4);
  common_ = bar + Pci(FindCapability(1) + 8, 4);
  notify_ = bar + Pci(FindCapability(2) + 8, 4);
  config_ = bar + Pci(FindCapability(4) + 8, 4);
  const uint64_t msix = FindCapability(0);
  for (uint64_t vector = 0; vector <= (Pci(msix + 2, 2) & 0x7ff); ++vector) {
    const uint64_t entry = bar + Pci(msix + 4, 4) + 16 * vector;
    Access(entry, 8, 0xfee0'0000);
    Access(entry + 8, 8, 100 + vector);
  }
  Pci(msix + 2, 2, 0x8000);
}

uint32_t VirtioDriver::Register(Field field, std::optional<uint64_t> value) {
  return pci_ ? Access(common_ + field.pci, field.pci_size, value)
              : Access(kMmio + field.mmio, 4, value);
}

uint8_t VirtioDriver::status() {
  runner().Call([] {});
  return Register({0x14, 1, 0x70});
}

void VirtioDriver::Initialize() {
  const auto set_status = [&](uint8_t bits) { Register({0x14, 1, 0x70}, bits); };
  set_status(0);
  set_status(1 | 2);
  features_ = 0;
  for (const uint64_t half : {0, 1}) {
    Register({0x00, 4, 0x14}, half);
    features_ |= uint64_t{Register({0x04, 4, 0x10})} << 32 * half & ~options_.declined_features;
    Register({0x08, 4, 0x24}, half);
    Register({0x0c, 4, 0x20}, features_ >> 32 * half);
  }
  set_status(1 | 2 | 8);
  if (pci_) Access(common_ + 0x10, 2, 0);

  rings_.clear();
  for (uint64_t queue = 0; Register({0x16, 2, 0x30}, queue), Register({0x18, 2, 0x34}) != 0;
       ++queue) {
    const GuestRange place = Allocate(sizeof(DriverRing::Layout));
    std::memset(Host(place.start), 0, place.size);
    const DriverRing& ring = rings_.emplace_back(Host(place.start), place.start);
    Register({0x18, 2, 0x38}, DriverRing::kSize);
    Register({0x20, 4, 0x80}, ring.AddressOf(&ring.layout.table));
    Register({0x28, 4, 0x90}, ring.AddressOf(&ring.layout.available));
    Register({0x30, 4, 0xa0}, ring.AddressOf(&ring.layout.used));
    if (pci_) Access(common_ + 0x1a, 2, queue + 1);
    Register({0x1c, 2, 0x44}, 1);
  }
  set_status(1 | 2 | 8 | 4);
}

GuestRange VirtioDriver::Allocate(uint64_t size) {
  const GuestRange range = {GuestAddress(allocated_), size};
  allocated_ += AlignUp(size, kFrameSize);
  if (allocated_ > ram_.size()) throw std::runtime_error("the mock guest is out of memory");
  return range;
}

DriverBuffer VirtioDriver::Offer(std::string_view bytes) {
  const GuestRange range = Allocate(bytes.size());
  std::ranges::copy(std::as_bytes(std::span(bytes)), Host(range.start));
  return {range};
}

std::string VirtioDriver::Contents(GuestRange range) const {
  return {reinterpret_cast<const char*>(Host(range.start)), range.size};
}

uint16_t VirtioDriver::Submit(size_t queue, const std::vector<DriverBuffer>& buffers,
                              bool indirect) {
  const uint16_t head = ring(queue).Add(buffers, indirect);
  if (ring(queue).ShouldNotify() || !(features_ & kEventIndex)) Notify();
  return head;
}

void VirtioDriver::Notify() {
  const auto doorbell = wiring_.doorbells.find(GuestAddress(notify_));
  if (doorbell == wiring_.doorbells.end()) {
    Access(notify_, 2, 0);
  } else {
    eventfd_write(doorbell->second, 1);
  }
}

DriverRing::Used VirtioDriver::Await(size_t queue) {
  while (true) {
    if (const auto used = ring(queue).Poll()) return *used;
    ring(queue).AskForInterrupt();
    if (const auto used = ring(queue).Poll()) return *used;
    wiring_.AwaitInterrupt();
  }
}

std::string VirtioDriver::AwaitFailure() {
  while (!(status() & 64)) wiring_.AwaitInterrupt();
  const std::scoped_lock lock(mutex_);
  return failure_;
}

}  // namespace kvmcore
