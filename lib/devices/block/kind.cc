#include "devices/block/kind.h"

#include <absl/strings/match.h>

#include "base/flat_buffer.h"
#include "devices/block/block.h"
#include "disk_generated.h"

namespace kvmcore::block {
namespace {

class DiskKind final : public DeviceKind<DiskConfig> {
 public:
  std::string_view name() const override { return "disk"; }

  absl::Status Complete(DiskConfig& disk, Completion& completion) const override {
    const bool is_root = completion.number == 0;
    if (is_root)
      completion.usual_cmdline += disk.read_only ? " root=/dev/vda ro" : " root=/dev/vda rw";
    return absl::OkStatus();
  }

  absl::StatusOr<std::shared_ptr<BuiltInDevice>> Open(const DiskConfig& disk) const override {
    return OpenBlockDevice(disk);
  }

  void Declare(const DiskConfig* disk, confine::Needs& needs) const override {
    if (disk == nullptr) return;
    using enum confine::FileAccess;
    needs.to_set_up.AllowFile(disk->path, disk->read_only ? kRead : kAll);
  }

  DeviceRecord Split(const DiskConfig& disk) const override {
    saved::ShapeT shape;
    shape.read_only = disk.read_only;
    saved::BindingT binding;
    binding.path = disk.path;
    return {.id = disk.id, .shape = Pack(shape), .binding = Pack(binding)};
  }

  absl::StatusOr<DiskConfig> Join(const DeviceRecord& record) const override {
    ASSIGN_OR_RETURN(const auto shape, Unpack<saved::ShapeT>(record.shape));
    ASSIGN_OR_RETURN(const auto binding, Unpack<saved::BindingT>(record.binding));
    return DiskConfig{.path = binding.path, .read_only = shape.read_only, .id = record.id};
  }

  void MakePathsAbsolute(DiskConfig& disk) const override {
    std::error_code ignored;
    disk.path = absolute(disk.path, ignored);
  }

  absl::Status CheckRestore(const DiskConfig& saved, const DiskConfig& given) const override {
    if (saved.read_only == given.read_only) return absl::OkStatus();
    return InvalidArgument("a restore cannot change the disks, or which are read-only");
  }

  DeviceFlag flag() const override {
    return {.name = "--disk",
            .value_name = "FILE[,ro]",
            .help = "A raw disk image; without --cmdline, the first is the root",
            .rebinds = true};
  }

  // A file's name can have commas of its own, so only these two endings are taken from it.
  absl::StatusOr<DiskConfig> ParseFlag(const std::string& value) const override {
    const bool read_only = absl::EndsWithIgnoreCase(value, ",ro");
    const bool has_mode = read_only || absl::EndsWithIgnoreCase(value, ",rw");
    const std::string path = has_mode ? value.substr(0, value.rfind(',')) : value;
    if (path.empty()) return InvalidArgument("the file name is empty");
    if (std::error_code ignored; std::filesystem::file_size(path, ignored) == 0) {
      return InvalidArgument("{} is empty; give it a size with truncate -s", path);
    }
    return DiskConfig{.path = path, .read_only = read_only};
  }

  absl::Status Rebind(const DiskConfig& from_flag, DiskConfig& saved) const override {
    saved.path = from_flag.path;
    saved.read_only |= from_flag.read_only;
    return absl::OkStatus();
  }
};

}  // namespace

const DeviceKind<DiskConfig>& Kind() {
  static const DiskKind kind;
  return kind;
}

}  // namespace kvmcore::block
