#include "devices/pmem/pmem.h"

#include <fcntl.h>
#include <linux/virtio_ids.h>
#include <linux/virtio_pmem.h>
#include <sys/mman.h>

#include "base/status.h"
#include "devices/block/image_file.h"
#include "devices/pmem/kind.h"

namespace kvmcore::pmem {
namespace {

// Linux needs whole huge pages, so zeros follow the file, and what is written there is lost.
absl::StatusOr<HostMemory> MapPadded(const ImageFile& file, bool read_only) {
  ASSIGN_OR_RETURN(HostMemory memory,
                   HostMemory::Anonymous(AlignUp(file.size(), 2_MiB), PageSize::kBase));
  const int protection = read_only ? PROT_READ : PROT_READ | PROT_WRITE;
  if (mmap(memory.data(), file.size(), protection, MAP_SHARED | MAP_FIXED, file.fd(), 0) ==
      MAP_FAILED) {
    return ErrnoError("cannot map {}", file.name());
  }
  return memory;
}

class Pmem final : public BuiltInDevice {
 public:
  Pmem(PmemConfig config, std::unique_ptr<ImageFile> file, HostMemory memory)
      : config_(std::move(config)), file_(std::move(file)), memory_(std::move(memory)) {}

  VirtioIdentity Identify() const override {
    return {.name = file_->name(), .type = VIRTIO_ID_PMEM};
  }
  std::string Config() const override {
    return StringOf(virtio_pmem_config{.start = address_.value(), .size = memory_.size()});
  }

  absl::Status AddSlots(GuestMemory& memory, GuestAddress& next) override {
    address_ = next;
    next = next + RoomFor(config_.size);
    return memory.Create(address_, memory_, {.read_only = config_.read_only, .kvm_only = true})
        .status();
  }
  void OnPlugged(const Surroundings& surroundings) override { on_error_ = surroundings.on_error; }

  // Every request is for a flush, and one flush does for all that are waiting.
  void Serve(VirtioHost& host) override {
    VirtioQueue& queue = host.queue(0);
    std::vector<VirtioChain> waiting;
    for (auto chain = limiter_.Pop(queue); chain; chain = queue.Pop())
      waiting.push_back(*std::move(chain));
    if (waiting.empty()) return;
    limiter_.Charge(config_.size);

    const absl::Status flushed = Flush();
    if (!flushed.ok() && !std::exchange(has_failed_, true) && on_error_) on_error_(flushed);
    const virtio_pmem_resp answer = {.ret = flushed.ok() ? 0U : 1U};
    for (VirtioChain& chain : waiting) {
      const size_t written = chain.Write(0, BytesOf(answer));
      queue.Push(std::move(chain), written);
    }
  }
  void Watch(Poller& poller) override { limiter_.Watch(poller); }

  absl::Status PrepareToSave() override { return Flush(); }
  RateLimiter* limiter(Traffic traffic) override {
    return traffic == Traffic::kPmem ? &limiter_ : nullptr;
  }
  void Describe(DeviceRecord& record) const override {
    PmemConfig now = config_;
    now.rate_limit = limiter_.limit();
    record = Kind().Split(now);
  }
  Counts counts() const override {
    return {{"pmem.rate_limiter_throttled_events", limiter_.times_throttled()}};
  }

 private:
  absl::Status Flush() { return config_.read_only ? absl::OkStatus() : file_->Sync(); }

  const PmemConfig config_;
  const std::unique_ptr<ImageFile> file_;
  const HostMemory memory_;
  GuestAddress address_;
  RateLimiter limiter_{config_.rate_limit};
  std::function<void(const absl::Status&)> on_error_;
  bool has_failed_ = false;
};

}  // namespace

absl::StatusOr<std::shared_ptr<BuiltInDevice>> OpenDevice(const PmemConfig& config) {
  const std::string name = "persistent memory " + Quote(config.path.native());
  ASSIGN_OR_RETURN(std::unique_ptr<ImageFile> file,
                   ImageFile::Open(config.path, config.read_only ? O_RDONLY : O_RDWR, name));
  if (file->size() != config.size) {
    return FailedPrecondition("{} has another size than the guest was told", name);
  }
  ASSIGN_OR_RETURN(HostMemory memory, MapPadded(*file, config.read_only));
  return std::make_shared<Pmem>(config, std::move(file), std::move(memory));
}

}  // namespace kvmcore::pmem
