#include "machine/disks/export.h"

#include "machine/disks/disk_image.h"
#include "machine/disks/saved_layer.h"
#include "snapshot/copy.h"
#include "snapshot/partial_file.h"

namespace kvmcore {
namespace {

class SparseFileSink final : public Sink {
 public:
  explicit SparseFileSink(const snapshot::PartialFile& file) : file_(file) {}

  absl::Status WriteWindow(Window& window, const FrameMask& /*zeros*/) override {
    return window.ForEachRun(window.frames, std::bind_front(&snapshot::PartialFile::Write, &file_));
  }

 private:
  const snapshot::PartialFile& file_;
};

}  // namespace

absl::Status Export(const SavedDisk& saved, const DiskConfig& config,
                    const std::filesystem::path& file, const Progress& progress) {
  std::error_code ignored;
  if (exists(symlink_status(file, ignored))) {
    return AlreadyExists("{} exists; name a new file", Quote(file.native()));
  }
  ASSIGN_OR_RETURN(std::unique_ptr<DiskBackend> base, OpenBase(saved.record, config));
  ASSIGN_OR_RETURN(const DiskImage image,
                   DiskImage::Of(std::make_shared<SavedLayer>(saved, config.id, std::move(base))));

  ASSIGN_OR_RETURN(const auto output, snapshot::PartialFile::Create(file));
  SparseFileSink sink(*output);
  RETURN_IF_ERROR(snapshot::Copy(image, image.data_extents(), sink, progress));
  RETURN_IF_ERROR(output->Resize(saved.record.size));
  RETURN_IF_ERROR(output->Sync());
  RETURN_IF_ERROR(output->MoveTo(absolute(file, ignored)));
  output->Keep();
  return output->SyncName();
}

}  // namespace kvmcore
