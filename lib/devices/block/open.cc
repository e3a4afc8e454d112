#include "devices/block/open.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>

#include "devices/block/overlay.h"
#include "devices/block/own_image.h"
#include "devices/block/qcow2_image.h"
#include "devices/block/raw_image.h"

namespace kvmcore {
namespace {

// Empty if it looks like no format that we know.
absl::StatusOr<std::string_view> FormatThatItLooksLike(const ImageFile& file) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 5> kFormats = {
      {{"KVMCOVLY", "overlay"},
       {"QFI\xfb", "qcow2"},
       {"KDMV", "vmdk"},
       {"vhdxfile", "vhdx"},
       {"<<< Oracle", "vdi"}}};
  std::array<char, 16> start{};
  if (pread(file.fd(), start.data(), start.size(), 0) < 0) {
    return ErrnoError("cannot read {}", file.name());
  }
  for (const auto& [magic, format] : kFormats) {
    if (std::string_view(start.data(), start.size()).starts_with(magic)) return format;
  }
  return "";
}

absl::StatusOr<DiskFormat> FormatOf(const ImageFile& file, const DiskConfig& config) {
  if (config.format != DiskFormat::kDetect) return config.format;
  ASSIGN_OR_RETURN(const std::string_view look, FormatThatItLooksLike(file));
  if (look.empty()) return DiskFormat::kRaw;
  if (look == "qcow2") return DiskFormat::kQcow2;
  if (look == "overlay") {
    return InvalidArgument("{} is an overlay; give it with its base, as BASE,overlay=FILE",
                           file.name());
  }
  return InvalidArgument("{} is a {} image; make it raw with qemu-img convert -O raw", file.name(),
                         look);
}

// `files_above` counts the images that lie on this one.
absl::StatusOr<std::unique_ptr<DiskBackend>> OpenChain(const DiskConfig& config,
                                                       size_t files_above) {
  const std::string name =
      (files_above == 0 ? "disk " : "backing file ") + Quote(config.path.native());
  if (files_above == kMaxImageFiles) {
    return OutOfRange("{} ends a chain of more than {} images, or is in a loop", name,
                      kMaxImageFiles);
  }
  // O_EXCL refuses a block device that is mounted.
  const int access = config.read_only ? O_RDONLY : O_RDWR | O_EXCL;
  ASSIGN_OR_RETURN(std::unique_ptr<ImageFile> file, ImageFile::Open(config.path, access, name));
  ASSIGN_OR_RETURN(const DiskFormat format, FormatOf(*file, config));
  if (format == DiskFormat::kRaw) return RawImage::Create(std::move(file), config);

  if (!config.read_only) {
    return InvalidArgument(
        "{} is a qcow2 image, which cannot be written; give it an overlay, or make it raw with "
        "qemu-img convert -O raw",
        name);
  }
  ASSIGN_OR_RETURN(const qcow2::Header header, qcow2::ReadHeader(*file));
  if (header.backing_file.empty()) return qcow2::Image::Create(std::move(file), header, nullptr);

  if (!config.backing_files) {
    return PermissionDenied(
        "{} names the backing file {}; if the guest may read that, add backing-files", name,
        Quote(header.backing_file));
  }
  const DiskConfig below = {.path = config.path.parent_path() / header.backing_file,
                            .read_only = true,
                            .format = header.backing_format,
                            .backing_files = true};
  ASSIGN_OR_RETURN(std::unique_ptr<DiskBackend> backing, OpenChain(below, files_above + 1));
  return qcow2::Image::Create(std::move(file), header, std::move(backing));
}

}  // namespace

absl::StatusOr<std::unique_ptr<DiskBackend>> OpenImage(const DiskConfig& config) {
  if (!HasImage(config)) {
    return InvalidArgument("disk {} was given neither an image nor a store", Quote(config.id));
  }
  DiskConfig image = config;
  image.read_only |= config.overlay;
  return image.store ? OpenOwnImage(image) : OpenChain(image, 0);
}

absl::StatusOr<std::unique_ptr<DiskBackend>> OpenBackend(const DiskConfig& config) {
  if (!config.overlay) return OpenImage(config);
  if (!HasImage(config)) return Overlay::Open(config.overlay_path, nullptr);
  ASSIGN_OR_RETURN(std::unique_ptr<DiskBackend> image, OpenImage(config));
  return Overlay::Open(config.overlay_path, std::move(image));
}

}  // namespace kvmcore
