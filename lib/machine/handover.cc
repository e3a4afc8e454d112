#include "machine/handover.h"

#include "machine/snapshot_contents.h"

namespace kvmcore {
namespace {

absl::StatusOr<Handover::Image> FilesOf(const snapshot::MemoryImage& image) {
  Handover::Image files;
  for (const snapshot::MemoryFile& file : image.files()) {
    ASSIGN_OR_RETURN(Fd fd, DuplicateOf(file.file().fd(), file.file().name()));
    files.push_back({.fd = std::move(fd), .path = file.path()});
  }
  return files;
}

absl::StatusOr<std::shared_ptr<snapshot::MemoryImage>> StackOf(Handover::Image files) {
  std::vector<snapshot::MemoryFile> opened;
  for (Handover::File& file : files) {
    ASSIGN_OR_RETURN(snapshot::MemoryFile layer,
                     snapshot::MemoryFile::Adopt(std::move(file.fd), file.path));
    layer.SupplyFrom(std::move(file.supplier));
    opened.push_back(std::move(layer));
  }
  return snapshot::MemoryImage::Stack(std::move(opened));
}

}  // namespace

absl::StatusOr<Handover> Handover::Of(const Snapshot& captured) {
  const auto& contents = SnapshotInternals::ContentsOf(captured);
  Handover handover;
  ASSIGN_OR_RETURN(const auto state_file, snapshot::PartialFile::CreateNameless({}));
  RETURN_IF_ERROR(snapshot::WriteState(*state_file, contents.file));
  ASSIGN_OR_RETURN(handover.state, state_file->Duplicate());
  ASSIGN_OR_RETURN(handover.images.emplace_back(), FilesOf(*contents.image));
  for (const SavedDisk& disk : contents.disks) {
    ASSIGN_OR_RETURN(handover.images.emplace_back(), FilesOf(*disk.image));
  }
  return handover;
}

absl::StatusOr<Snapshot> Handover::Open() && {
  if (images.empty()) return DataLoss("a fork came with no memory");
  ASSIGN_OR_RETURN(const InputFile state_file,
                   InputFile::Adopt(std::move(state), "a fork's state"));
  ASSIGN_OR_RETURN(snapshot::State contents, snapshot::ReadState(state_file));
  ASSIGN_OR_RETURN(auto memory, StackOf(std::move(images[0])));
  SnapshotInternals::Images disks;
  for (Image& disk : std::span(images).subspan(1)) {
    ASSIGN_OR_RETURN(disks.emplace_back(), StackOf(std::move(disk)));
  }
  return SnapshotInternals::Assemble(std::move(contents), std::move(memory), disks);
}

}  // namespace kvmcore
