#include "devices/pmem/kind.h"

#include <absl/strings/strip.h>

#include "base/flat_buffer.h"
#include "devices/pmem/pmem.h"
#include "pmem_generated.h"

namespace kvmcore::pmem {
namespace {

class PmemKind final : public DeviceKind<PmemConfig> {
 public:
  std::string_view name() const override { return "pmem"; }

  absl::Status Complete(PmemConfig& file, Completion& /*completion*/) const override {
    const std::string name = "persistent memory " + Quote(file.path.native());
    std::error_code error;
    if (file.size == 0) file.size = file_size(file.path, error);
    if (error) return ErrnoStatus(error.value(), "cannot open " + name);
    if (file.size == 0 || file.size > kMaxMemory) {
      return InvalidArgument("{} must have from 1 byte to {}", name, FormatSize(kMaxMemory));
    }
    return CheckRateLimit(file.rate_limit);
  }

  absl::StatusOr<std::shared_ptr<BuiltInDevice>> Open(const PmemConfig& file) const override {
    return OpenDevice(file);
  }

  void Declare(const PmemConfig* file, confine::Needs& needs) const override {
    using enum confine::FileAccess;
    if (file != nullptr) needs.to_set_up.AllowFile(file->path, file->read_only ? kRead : kAll);
  }

  DeviceRecord Split(const PmemConfig& file) const override {
    saved::ShapeT shape;
    shape.size = file.size;
    shape.read_only = file.read_only;
    shape.rate_limit = NumbersOf(file.rate_limit);
    saved::BindingT binding;
    binding.path = file.path;
    return {.id = file.id, .shape = Pack(shape), .binding = Pack(binding)};
  }

  absl::StatusOr<PmemConfig> Join(const DeviceRecord& record) const override {
    ASSIGN_OR_RETURN(const auto shape, Unpack<saved::ShapeT>(record.shape));
    ASSIGN_OR_RETURN(const auto binding, Unpack<saved::BindingT>(record.binding));
    ASSIGN_OR_RETURN(const RateLimit limit, RateLimitFrom(shape.rate_limit));
    return PmemConfig{.path = binding.path,
                      .read_only = shape.read_only,
                      .id = record.id,
                      .rate_limit = limit,
                      .size = shape.size};
  }

  void MakePathsAbsolute(PmemConfig& file) const override {
    std::error_code ignored;
    file.path = absolute(file.path, ignored);
  }

  void Inherit(const PmemConfig& saved, PmemConfig& given) const override {
    given.size = saved.size;
  }

  absl::Status CheckRestore(const PmemConfig& saved, const PmemConfig& given) const override {
    if (saved.read_only == given.read_only) return absl::OkStatus();
    return InvalidArgument("a restore cannot change which persistent memory is read-only");
  }

  DeviceFlag flag() const override {
    return {.name = "--pmem",
            .value_name = "FILE[,ro]",
            .help = "A file that the guest maps as persistent memory",
            .rebinds = true};
  }

  absl::StatusOr<PmemConfig> ParseFlag(const std::string& value) const override {
    absl::string_view path = value;
    const bool read_only = absl::ConsumeSuffix(&path, ",ro");
    if (path.empty()) return InvalidArgument("the file name is empty");
    return PmemConfig{.path = std::string(path), .read_only = read_only};
  }

  absl::Status Rebind(const PmemConfig& from_flag, PmemConfig& saved) const override {
    saved.path = from_flag.path;
    saved.read_only |= from_flag.read_only;
    return absl::OkStatus();
  }
};

}  // namespace

const DeviceKind<PmemConfig>& Kind() {
  static const PmemKind kind;
  return kind;
}

absl::Status CheckCanBeShared(const std::vector<PmemConfig>& files) {
  const auto written = std::ranges::find(files, false, &PmemConfig::read_only);
  if (written == files.end()) return absl::OkStatus();
  return FailedPrecondition(
      "the machine cannot be forked, moved or saved with its disks, because it writes to "
      "persistent memory {}",
      Quote(written->path.native()));
}

}  // namespace kvmcore::pmem
