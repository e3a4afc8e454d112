#include "devices/hotplug/kind.h"

#include "base/bits.h"
#include "base/flat_buffer.h"
#include "devices/hotplug/memory_plug.h"
#include "hotplug_generated.h"
#include "kvmcore/base/units.h"

namespace kvmcore::hotplug {
namespace {

class HotplugKind final : public DeviceKind<HotplugConfig> {
 public:
  std::string_view name() const override { return "hotplug"; }

  absl::Status Complete(HotplugConfig& config, Completion& completion) const override {
    if (config.size > kMaxMemory - AlignUp(completion.boot_memory, 2_MiB)) {
      return InvalidArgument("a machine has at most {}, with its hot-pluggable memory",
                             FormatSize(kMaxMemory));
    }
    ASSIGN_OR_RETURN(config, ResolveHotplug(config, completion.max_slots));
    completion.usual_cmdline += " memhp_default_state=online_movable";
    return absl::OkStatus();
  }

  absl::StatusOr<std::shared_ptr<BuiltInDevice>> Open(const HotplugConfig& config) const override {
    return std::make_shared<MemoryPlug>(config);
  }

  DeviceRecord Split(const HotplugConfig& config) const override {
    saved::ShapeT shape;
    shape.size = config.size;
    shape.block_size = config.block_size;
    shape.slot_size = config.slot_size;
    return {.shape = Pack(shape)};
  }

  absl::StatusOr<HotplugConfig> Join(const DeviceRecord& record) const override {
    ASSIGN_OR_RETURN(const auto shape, Unpack<saved::ShapeT>(record.shape));
    return HotplugConfig{
        .size = shape.size, .block_size = shape.block_size, .slot_size = shape.slot_size};
  }

  absl::Status CheckRestore(const HotplugConfig& saved, const HotplugConfig& given) const override {
    if (Split(saved).shape == Split(given).shape) return absl::OkStatus();
    return InvalidArgument("a restore cannot change the hot-pluggable memory");
  }

  DeviceFlag flag() const override {
    return {.name = "--hotplug-memory",
            .value_name = "SIZE",
            .help = "Room for this much more memory, which vmm ctl resize asks the guest to plug"};
  }

  absl::StatusOr<HotplugConfig> ParseFlag(const std::string& value) const override {
    ASSIGN_OR_RETURN(const uint64_t size, ParseSize(value));
    if (size >= 2_MiB && size <= kMaxMemory) return HotplugConfig{.size = size};
    return InvalidArgument("{} is not between 2 MiB and {} (a bare number is MiB)", value,
                           FormatSize(kMaxMemory));
  }
};

}  // namespace

const DeviceKind<HotplugConfig>& Kind() {
  static const HotplugKind kind;
  return kind;
}

}  // namespace kvmcore::hotplug
