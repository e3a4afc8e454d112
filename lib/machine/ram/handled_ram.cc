// RAM whose faults go to a handler in another process, as with Firecracker's Uffd backend.
#include "base/bits.h"
#include "base/mapping.h"
#include "machine/ram/backing.h"
#include "paging/fault_handler.h"

namespace kvmcore {
namespace {

class HandledRam final : public RamBacking {
 public:
  HandledRam(const RamMapping& mapping, std::unique_ptr<FaultHandlerLink> link)
      : RamBacking(mapping), link_(std::move(link)) {}

  // Only the handler knows what an absent page holds, and the way to ask is to touch it.
  absl::Status Read(Window& window) const override { return CopyOut(window); }
  std::vector<Extent> OccupiedWindows() const override { return {{0, host().size()}}; }

  void OnStop(const std::function<bool()>& has_ended) override {
    link_->GiveUpSoonUnless(has_ended);
  }

 private:
  const std::unique_ptr<FaultHandlerLink> link_;
};

}  // namespace

BackingOr HandRamOver(const RamRequest& request, const RamMapping& mapping,
                      const std::filesystem::path& socket) {
  const FaultHandlerLink::Options options = {
      .socket = socket,
      .host = mapping.host,
      .page_size = mapping.has_reserved_pages ? kReservedPageSize : HostPageSize(),
      .on_failure = request.on_failure};
  ASSIGN_OR_RETURN(auto link, FaultHandlerLink::Connect(request.memory, options));
  return std::make_unique<HandledRam>(mapping, std::move(link));
}

}  // namespace kvmcore
