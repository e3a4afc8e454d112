#include "base/status.h"
#include "its/its_frame.h"

namespace kvmcore {
namespace {

constexpr size_t kMaxItses = 16;

class Group final : public ItsGroup {
 public:
  Group(GuestMemory& memory, LpiSink& sink, std::span<const GuestAddress> frames)
      : space_{memory, sink} {
    for (const GuestAddress frame : frames) {
      members_.push_back({frame + Its::kDoorbellOffset, std::make_unique<ItsFrame>(space_)});
    }
    sink.Attach(this);
  }
  ~Group() override {
    space_.sink.Attach(nullptr);
    for (const Member& member : members_) member.its->Reset();
  }

  Its& its(size_t index) override { return *members_[index].its; }

  Delivery Signal(Msi msi) override {
    for (const Member& member : members_) {
      if (member.doorbell == msi.address)
        return member.its->mappings().cache().Signal(msi.device_id, msi.data);
    }
    return Delivery::kDropped;
  }

  // The one invalidation that touches every ITS.
  void SetLpisEnabled(uint32_t target, bool enabled) override {
    const MutexLock lock(space_.mutex);
    if (space_.lpis_enabled[target] == enabled) return;
    space_.lpis_enabled[target] = enabled;
    for (const Member& member : members_) member.its->mappings().Refresh(target);
    space_.sink.EndBatch();
  }

 private:
  struct Member {
    GuestAddress doorbell;
    std::unique_ptr<ItsFrame> its;
  };

  LpiSpace space_;
  alignas(kFalseSharingRange) std::vector<Member> members_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<ItsGroup>> ItsGroup::Create(GuestMemory& memory, LpiSink& sink,
                                                           std::span<const GuestAddress> frames) {
  if (frames.empty() || frames.size() > kMaxItses) {
    return InvalidArgument("a machine has 1 to {} ITSes, not {}", kMaxItses, frames.size());
  }
  for (size_t i = 0; i < frames.size(); ++i) {
    const GuestRange frame = {frames[i], Its::kWindowSize};
    if (!IsAligned(frame.start.value(), 64_KiB))
      return InvalidArgument("ITS frame {} is not aligned to 64 KiB", frame);
    for (const GuestAddress other : frames.first(i)) {
      if (frame.Overlaps({other, Its::kWindowSize}))
        return InvalidArgument("ITS frame {} overlaps the one at {}", frame, other);
    }
  }
  return std::make_unique<Group>(memory, sink, frames);
}

}  // namespace kvmcore
