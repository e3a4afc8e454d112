#include "devices/block/kind.h"

#include "base/flat_buffer.h"
#include "devices/block/block.h"
#include "devices/block/flag.h"
#include "devices/block/open.h"
#include "devices/block/overlay_file.h"
#include "devices/block/vhost_user_disk.h"
#include "devices/virtio/vhost_user_link.h"
#include "disk_generated.h"

namespace kvmcore::block {
namespace {

absl::Status CheckOptions(const DiskConfig& disk) {
  if (disk.queues > virtio::kMaxQueues) {
    return InvalidArgument("a disk has at most {} queues, not {}", virtio::kMaxQueues, disk.queues);
  }
  RETURN_IF_ERROR(CheckRateLimit(disk.rate_limit));
  if (disk.overlay && disk.read_only) {
    return InvalidArgument("disk {} is read-only, and so can have no overlay", Quote(disk.id));
  }
  const bool has_file_options =
      !disk.path.empty() || disk.format == DiskFormat::kQcow2 || disk.backing_files;
  if (disk.store && has_file_options) {
    return InvalidArgument("disk {} has a store, and so takes no image file", Quote(disk.id));
  }
  const bool has_image_options = HasImage(disk) || disk.overlay || disk.read_only ||
                                 disk.format != DiskFormat::kDetect || disk.backing_files ||
                                 disk.rate_limit != RateLimit();
  if (!disk.vhost_user.empty() && has_image_options) {
    return InvalidArgument(
        "a vhost-user disk takes no image, overlay, format, rate limit or ro: its backend has "
        "those");
  }
  return absl::OkStatus();
}

void DeclareImage(const DiskConfig& disk, confine::Permissions& may) {
  using enum confine::FileAccess;
  may.AllowFile(disk.path, disk.read_only || disk.overlay ? kRead : kAll);
  if (disk.backing_files)
    may.AllowFile(disk.path.has_parent_path() ? disk.path.parent_path() : ".", kRead);
  if (disk.overlay || !disk.overlay_path.empty())
    may.AllowFile(OverlayFile::DirectoryFor(disk.overlay_path), kAll);
}

class DiskKind final : public DeviceKind<DiskConfig> {
 public:
  std::string_view name() const override { return "disk"; }

  absl::Status Complete(DiskConfig& disk, Completion& completion) const override {
    disk.overlay |= !disk.overlay_path.empty();
    if (disk.queues == 0) disk.queues = completion.usual_queues();
    RETURN_IF_ERROR(CheckOptions(disk));
    if (!disk.vhost_user.empty()) completion.shares_memory = "a vhost-user disk";

    const bool is_root = completion.number == 0;
    if (is_root)
      completion.usual_cmdline += disk.read_only ? " root=/dev/vda ro" : " root=/dev/vda rw";
    return absl::OkStatus();
  }

  absl::StatusOr<std::shared_ptr<BuiltInDevice>> Open(const DiskConfig& disk) const override {
    if (!disk.vhost_user.empty()) return OpenVhostUserDisk(disk);
    return OpenBlockDevice(disk);
  }

  void Declare(const DiskConfig* disk, confine::Needs& needs) const override {
    if (disk == nullptr || !disk->vhost_user.empty()) VhostUserLink::Declare(needs);
    if (disk != nullptr) DeclareImage(*disk, needs.to_set_up);
  }

  DeviceRecord Split(const DiskConfig& disk) const override {
    saved::ShapeT shape;
    shape.read_only = disk.read_only;
    shape.queues = disk.queues;
    shape.rate_limit = NumbersOf(disk.rate_limit);
    saved::BindingT binding;
    binding.path = disk.path;
    binding.overlay = disk.overlay;
    binding.overlay_path = disk.overlay_path;
    binding.format = static_cast<uint8_t>(disk.format);
    binding.backing_files = disk.backing_files;
    binding.vhost_user = disk.vhost_user;
    return {.id = disk.id, .shape = Pack(shape), .binding = Pack(binding)};
  }

  absl::StatusOr<DiskConfig> Join(const DeviceRecord& record) const override {
    ASSIGN_OR_RETURN(const auto shape, Unpack<saved::ShapeT>(record.shape));
    ASSIGN_OR_RETURN(const auto binding, Unpack<saved::BindingT>(record.binding));
    const auto format = static_cast<DiskFormat>(binding.format);
    if (format > DiskFormat::kQcow2) return DataLoss("a disk has an unknown format");
    ASSIGN_OR_RETURN(const RateLimit limit, RateLimitFrom(shape.rate_limit));
    return DiskConfig{.path = binding.path,
                      .read_only = shape.read_only,
                      .id = record.id,
                      .overlay = binding.overlay,
                      .overlay_path = binding.overlay_path,
                      .format = format,
                      .backing_files = binding.backing_files,
                      .vhost_user = binding.vhost_user,
                      .queues = shape.queues,
                      .rate_limit = limit};
  }

  void MakePathsAbsolute(DiskConfig& disk) const override {
    std::error_code ignored;
    disk.path = absolute(disk.path, ignored);
  }

  void Inherit(const DiskConfig& saved, DiskConfig& given) const override {
    if (given.queues == 0) given.queues = saved.queues;
    // The guest may have written what looks like another format's header since.
    const bool is_same_image = given.path == saved.path;
    if (is_same_image && given.format == DiskFormat::kDetect) given.format = saved.format;
  }

  absl::Status CheckRestore(const DiskConfig& saved, const DiskConfig& given) const override {
    if (!given.vhost_user.empty())
      return InvalidArgument("a restored guest can have no vhost-user disk");
    if (saved.queues != given.queues)
      return InvalidArgument("a restore cannot change a disk's queues");
    if (saved.read_only == given.read_only) return absl::OkStatus();
    return InvalidArgument("a restore cannot change the disks, or which are read-only");
  }

  DeviceFlag flag() const override {
    return {
        .name = "--disk",
        .value_name = "FILE[,ro|,overlay[=PATH]]",
        .help =
            "A raw or qcow2 image, or vhost-user=SOCKET; without --cmdline, the first is the root. "
            "It also takes ,format=raw|qcow2 ,backing-files ,queues=N ,bandwidth=SIZE and ,ops=N",
        .rebinds = true};
  }

  absl::StatusOr<DiskConfig> ParseFlag(const std::string& value) const override {
    return ParseDisk(value);
  }

  absl::Status Rebind(const DiskConfig& from_flag, DiskConfig& saved) const override {
    if (HasImage(from_flag)) {
      saved.path = from_flag.path;
      saved.store = from_flag.store;
    }
    if (from_flag.format != DiskFormat::kDetect) saved.format = from_flag.format;
    if (from_flag.queues != 0) saved.queues = from_flag.queues;
    saved.read_only |= from_flag.read_only;
    saved.overlay |= from_flag.overlay;
    saved.backing_files |= from_flag.backing_files;
    saved.overlay_path = from_flag.overlay_path;
    saved.vhost_user = from_flag.vhost_user;
    OverrideRateLimit(from_flag.rate_limit, saved.rate_limit);
    return absl::OkStatus();
  }
};

}  // namespace

const DeviceKind<DiskConfig>& Kind() {
  static const DiskKind kind;
  return kind;
}

}  // namespace kvmcore::block
