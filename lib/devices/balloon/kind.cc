#include "devices/balloon/kind.h"

#include "balloon_generated.h"
#include "base/flat_buffer.h"
#include "devices/balloon/balloon.h"
#include "kvmcore/base/units.h"

namespace kvmcore::balloon {
namespace {

class BalloonKind final : public DeviceKind<BalloonConfig> {
 public:
  std::string_view name() const override { return "balloon"; }

  absl::Status Complete(BalloonConfig& config, Completion& completion) const override {
    return CheckTarget(config.target, completion.boot_memory);
  }

  absl::StatusOr<std::shared_ptr<BuiltInDevice>> Open(const BalloonConfig& config) const override {
    return std::make_shared<Balloon>(config);
  }

  DeviceRecord Split(const BalloonConfig& config) const override {
    saved::ShapeT shape;
    shape.target = config.target;
    shape.deflate_on_oom = config.deflate_on_oom;
    shape.free_page_reporting = config.free_page_reporting;
    shape.stats_seconds = std::clamp<int64_t>(config.stats_interval.count(), 0, UINT32_MAX);
    shape.free_page_hinting = config.free_page_hinting;
    return {.shape = Pack(shape)};
  }

  absl::StatusOr<BalloonConfig> Join(const DeviceRecord& record) const override {
    ASSIGN_OR_RETURN(const auto shape, Unpack<saved::ShapeT>(record.shape));
    return BalloonConfig{.target = shape.target,
                         .deflate_on_oom = shape.deflate_on_oom,
                         .free_page_reporting = shape.free_page_reporting,
                         .stats_interval = std::chrono::seconds(shape.stats_seconds),
                         .free_page_hinting = shape.free_page_hinting};
  }

  DeviceFlag flag() const override {
    return {.name = "--balloon", .help = "Take back the memory that the guest reports free"};
  }
};

}  // namespace

const DeviceKind<BalloonConfig>& Kind() {
  static const BalloonKind kind;
  return kind;
}

absl::Status CheckTarget(uint64_t target, uint64_t boot_memory) {
  if (target <= boot_memory) return absl::OkStatus();
  return OutOfRange("a balloon of {} is more than the guest's {}", FormatSize(target),
                    FormatSize(boot_memory));
}

}  // namespace kvmcore::balloon
