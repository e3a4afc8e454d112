#include "devices/entropy/kind.h"

#include "devices/entropy/entropy.h"

namespace kvmcore::entropy {
namespace {

class EntropyKind final : public DeviceKind<NoOptions> {
 public:
  std::string_view name() const override { return "entropy"; }

  absl::StatusOr<std::shared_ptr<BuiltInDevice>> Open(const NoOptions& /*config*/) const override {
    return std::make_shared<Entropy>();
  }

  DeviceFlag flag() const override {
    return {.name = "--entropy", .help = "Give the guest random numbers"};
  }
};

}  // namespace

const DeviceKind<NoOptions>& Kind() {
  static const EntropyKind kind;
  return kind;
}

}  // namespace kvmcore::entropy
