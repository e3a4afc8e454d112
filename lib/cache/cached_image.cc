#include "cache/cached_image.h"

#include <algorithm>

#include "base/bits.h"
#include "snapshot/sweep.h"

namespace kvmcore::cache {

using snapshot::kChunkSize;
using snapshot::kWholeChunk;

bool CachedImage::Suits(const snapshot::MemoryImage& image) {
  const auto is_unsuitable = [](const snapshot::MemoryFile& file) {
    return file.is_plain() || (file.is_nameless() && !file.is_in_memory());
  };
  if (std::ranges::any_of(image.files(), is_unsuitable)) return false;
  return image.is_of_a_fork() || !image.is_one_raw_file();
}

absl::StatusOr<std::shared_ptr<CachedImage>> CachedImage::Open(
    const std::optional<CacheOptions>& options, std::shared_ptr<const snapshot::MemoryImage> image,
    Room room) {
  if (HostPageSize() != kFrameSize) {
    return FailedPrecondition("the page cache needs a host with pages of 4 KiB");
  }
  std::shared_ptr<CachedImage> cached(new CachedImage(std::move(image)));
  if (cached->windows_.size() > kMaxWindows) {
    return OutOfRange("the page cache takes a snapshot with data in up to {} of its memory",
                      FormatSize(kMaxWindows * kWindowSize));
  }
  ASSIGN_OR_RETURN(const size_t of_forks, cached->AdoptForksFiles());
  if (of_forks == cached->entries_.size()) return cached;

  if (!options) return FailedPrecondition("the machine has no page cache");
  ASSIGN_OR_RETURN(const Directory directory, Directory::Open(*options));
  RETURN_IF_ERROR(cached->OpenEntries(directory, of_forks, room));
  return cached;
}

absl::StatusOr<size_t> CachedImage::AdoptForksFiles() {
  size_t count = 0;
  for (const snapshot::MemoryFile& file : image_->files()) {
    if (!file.is_in_memory()) break;
    ASSIGN_OR_RETURN(Fd fd, DuplicateOf(file.file().fd(), file.file().name()));
    ASSIGN_OR_RETURN(entries_[count], Entry::OfAForksFile(std::move(fd), size()));
    ++count;
  }
  return count;
}

// The oldest layer is asked for first, and so is the first to get room: it has the most to share.
absl::Status CachedImage::OpenEntries(const Directory& directory, size_t newest, Room room) {
  std::vector<std::vector<uint64_t>> windows_by_layer(entries_.size());
  for (const PlannedWindow& window : windows_) {
    if (window.layer) windows_by_layer[*window.layer].push_back(window.offset);
  }

  std::vector<Directory::Request> requests;
  std::vector<size_t> requested_layers;
  uint64_t parents = 0;
  for (size_t layer = entries_.size(); layer-- > newest;) {
    const snapshot::MemoryFile& file = image_->files()[layer];
    const std::optional<FileIdentity> identity = FileIdentity::Of(file.file().fd());
    if (!identity) return ErrnoError("cannot examine {}", file.file().name());
    const Origin origin = {
        .id = file.id(), .file = *identity, .parents = parents, .memory_size = size()};
    parents = snapshot::Checksum(BytesOf(origin));
    // The newest always has an entry, with which its spare working set comes and goes.
    if (windows_by_layer[layer].empty() && layer != newest) continue;
    if (room == Room::kIfFree && layer != newest) windows_by_layer[layer].clear();
    requests.push_back(
        {.origin = origin, .memory_file = file.path(), .windows = windows_by_layer[layer]});
    requested_layers.push_back(layer);
  }

  ASSIGN_OR_RETURN(Directory::Entries entries, directory.Use(requests, room));
  for (size_t i = 0; i < entries.size(); ++i) entries_[requested_layers[i]] = std::move(entries[i]);
  spare_working_set_ = directory.WorkingSetPath(requests.back().origin);
  return absl::OkStatus();
}

bool CachedImage::has_room() const {
  const auto needs_room = [](const PlannedWindow& window) { return window.layer.has_value(); };
  const auto has_some = [](const auto& entry) { return entry && entry->quota() != 0; };
  return std::ranges::none_of(windows_, needs_room) || std::ranges::any_of(entries_, has_some);
}

const PlannedWindow* CachedImage::FindWindow(uint64_t offset) const {
  const uint64_t start = AlignDown(offset, kWindowSize);
  const auto found = std::ranges::lower_bound(windows_, start, {}, &PlannedWindow::offset);
  return found != windows_.end() && found->offset == start ? &*found : nullptr;
}

Entry* CachedImage::EntryOf(const PlannedWindow& window) const {
  return window.layer ? entries_[*window.layer].get() : nullptr;
}

bool CachedImage::HasWhole(const PlannedWindow& window) const {
  const Entry* entry = EntryOf(window);
  return entry == nullptr || entry->HasWindow(window.offset);
}

absl::StatusOr<bool> CachedImage::FillChunk(const PlannedWindow& window, uint64_t offset) const {
  if (!window.layer) return false;
  Entry& entry = *EntryOf(window);
  if (entry.HasChunk(offset)) return true;
  if (!entry.Claim(offset)) return false;

  std::array<std::byte, kChunkSize> bytes;
  ASSIGN_OR_RETURN(const uint32_t filled,
                   image_->ReadChunkAsOf(*window.layer, offset / kChunkSize, kWholeChunk, bytes));
  snapshot::ClearFrames(~filled, bytes);
  return entry.PutChunk(offset, bytes);
}

absl::StatusOr<bool> CachedImage::FillWindow(const PlannedWindow& window) const {
  if (HasWhole(window)) return true;
  for (uint64_t at = 0; at < kWindowSize; at += kChunkSize) {
    ASSIGN_OR_RETURN(const bool had_room, FillChunk(window, window.offset + at));
    if (!had_room) return false;
  }
  return true;
}

bool CachedImage::AwaitsHugePage(const PlannedWindow& window) const {
  const Entry* entry = EntryOf(window);
  return entry != nullptr && entry->HasWindow(window.offset) &&
         !entry->IsPastMakingHuge(window.offset);
}

// Making the huge page early saves allocating small ones and copying them.
absl::Status CachedImage::FillAsHugePage(const PlannedWindow& window) const {
  ASSIGN_OR_RETURN(const bool has_room, FillChunk(window, window.offset));
  if (!has_room) return absl::OkStatus();
  EntryOf(window)->MakeHuge(window.offset);
  RETURN_IF_ERROR(FillWindow(window).status());
  EntryOf(window)->MakeHuge(window.offset);
  return absl::OkStatus();
}

absl::Status CachedImage::FillLayers(size_t layers, const Progress& progress,
                                     const std::function<absl::Status()>& go_on) const {
  std::vector<Extent> lacking;
  for (const PlannedWindow& window : windows_) {
    const bool is_done = HasWhole(window) && !AwaitsHugePage(window);
    const bool is_wanted = window.layer && *window.layer < layers;
    if (is_wanted && !is_done) lacking.push_back({window.offset, kWindowSize});
  }
  return snapshot::Sweep(lacking, progress, [&](const Window& window) {
    if (go_on) RETURN_IF_ERROR(go_on());
    return FillAsHugePage(*FindWindow(window.offset));
  });
}

uint32_t CachedImage::CachedFrames(uint64_t offset) const {
  const PlannedWindow* window = FindWindow(offset);
  const Entry* entry = window != nullptr ? EntryOf(*window) : nullptr;
  if (entry == nullptr || !entry->HasChunk(offset)) return 0;
  return kWholeChunk & ~window->patch[ChunkInWindow(offset)];
}

absl::StatusOr<uint32_t> CachedImage::ReadChunk(uint64_t number, uint32_t wanted,
                                                snapshot::ChunkBuffer buffer) const {
  const uint64_t offset = number * kChunkSize;
  const uint32_t cached = wanted & CachedFrames(offset);
  for (const Extent& run : snapshot::RunsInChunk(offset, cached)) {
    const Entry& entry = *EntryOf(*FindWindow(offset));
    RETURN_IF_ERROR(ReadAll(entry.fd(), "the page cache", entry.PlaceOf(run.offset),
                            buffer.subspan(run.offset - offset, run.size)));
  }
  ASSIGN_OR_RETURN(const uint32_t rest, image_->ReadChunk(number, wanted & ~cached, buffer));
  return cached | rest;
}

void CachedImage::Advise(Extent extent) const {
  for (uint64_t at = AlignDown(extent.offset, kChunkSize); at < extent.end(); at += kChunkSize) {
    if (CachedFrames(at) == kWholeChunk) continue;
    image_->Advise({at, extent.end() - at});
    return;
  }
}

}  // namespace kvmcore::cache
