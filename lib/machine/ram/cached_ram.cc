// RAM that is a private mapping of the page cache's copy of a snapshot. Machines that are restored
// from it share every page that they have not written.
#include "cache/clone_pager.h"
#include "machine/ram/backing.h"
#include "memory/internals.h"
#include "snapshot/recording.h"

namespace kvmcore {
namespace {

class CachedRam final : public RamBacking {
 public:
  CachedRam(GuestMemory& memory, std::shared_ptr<cache::CachedImage> image,
            std::unique_ptr<snapshot::WorkingSet> working_set,
            std::unique_ptr<cache::CloneMapping> mapping)
      : RamBacking({.host = mapping->host()}),
        memory_(memory),
        image_(std::move(image)),
        working_set_(std::move(working_set)),
        mapping_(std::move(mapping)) {}

  absl::Status StartPager(const std::function<void(const absl::Status&)>& on_failure) {
    ASSIGN_OR_RETURN(pager_, cache::ClonePager::Start({.memory = memory_,
                                                       .image = *image_,
                                                       .mapping = *mapping_,
                                                       .working_set = *working_set_,
                                                       .on_failure = on_failure}));
    return absl::OkStatus();
  }

  void Record(std::chrono::milliseconds time, bool is_watched) {
    snapshot::Recording::Watcher watcher;
    if (is_watched) {
      watcher.look = [this] { NoteWhatIsMapped(); };
      watcher.stop = [this] { mapping_->StopWatching(); };
    }
    recording_.emplace(*working_set_, time, watcher);
  }

  std::optional<PagerStats> pager_stats() const override { return pager_->stats(); }
  const Image* cheap_origin() const override { return image_.get(); }

  virtio::ManagedMemory managed() override {
    return {.range = host().range(), .discard = std::bind_front(&CachedRam::Discard, this)};
  }

  absl::Status Read(Window& window) const override {
    const FrameMask touched = pagemap().Touched(window);
    const FrameMask known_zeros = mapping_->Discarded(window.offset) & ~touched;
    window.frames &= ~known_zeros;
    RETURN_IF_ERROR(ReadOver(*image_, touched, window));
    return MemoryInternals::latch(memory_).Check();
  }

  FrameMask Touched(const Window& window) const override {
    return pagemap().Touched(window) | (mapping_->Discarded(window.offset) & window.frames);
  }

  // Nothing remembers a discard from a window that the image lacks.
  FrameMask Unshared(const Window& window) const override {
    return image_->FindWindow(window.offset) != nullptr ? Touched(window) : window.frames;
  }

  std::vector<Extent> OccupiedWindows() const override {
    return Union(pagemap().TouchedWindows(), image_->uncached().DataWindows());
  }

  void SetGuestRunning(bool running) override {
    if (recording_) recording_->SetRunning(running);
  }

 private:
  absl::Status Discard(HostRange range) {
    absl::Status status;
    MemoryInternals::pins(memory_).ForEachUnpinned(range, [&](HostRange part) {
      status.Update(mapping_->Discard({part.start - host().range().start, part.size}));
    });
    MemoryInternals::MarkDirty(memory_, range);
    pager_->Check(status);
    return status;
  }

  // A page that the cache had cost no fault of ours, so the page tables have to tell of it.
  void NoteWhatIsMapped() {
    for (const cache::PlannedWindow& window : image_->windows()) {
      const cache::Entry* entry = image_->EntryOf(window);
      // In the other windows every page is a copy, whether or not it was written.
      if (entry == nullptr || !entry->IsClaimed(window.offset)) continue;
      const Pagemap::Frames frames = pagemap().Look(window.offset).value_or(Pagemap::Frames());
      working_set_->Note(window.offset, frames.mapped, frames.own);
    }
  }

  GuestMemory& memory_;
  const std::shared_ptr<cache::CachedImage> image_;
  const std::unique_ptr<snapshot::WorkingSet> working_set_;
  const std::unique_ptr<cache::CloneMapping> mapping_;
  std::unique_ptr<cache::ClonePager> pager_;
  std::optional<snapshot::Recording> recording_;
};

}  // namespace

BackingOr MakeCachedRam(const RamRequest& request, const RamOrigin& origin) {
  const cache::CachedImage& image = *origin.cached;
  auto working_set =
      std::make_unique<snapshot::WorkingSet>(*origin.image, image.spare_working_set());
  // A settled list learns only from misses, and with all in the cache there will be none.
  const auto has_whole = std::bind_front(&cache::CachedImage::HasWhole, &image);
  const bool can_learn =
      !working_set->is_settled() || !std::ranges::all_of(image.windows(), has_whole);
  const std::chrono::milliseconds record_time = origin.options.record_time;
  const bool records = can_learn && record_time.count() > 0 && working_set->BeginRecording();
  const bool is_watched = records && !working_set->is_settled();

  const PageSize zeros =
      request.page_size == PageSize::kBase ? PageSize::kBase : PageSize::kTransparentHuge;
  ASSIGN_OR_RETURN(auto mapping, cache::CloneMapping::Create(image, zeros, is_watched));
  auto ram = std::make_unique<CachedRam>(request.memory, origin.cached, std::move(working_set),
                                         std::move(mapping));
  RETURN_IF_ERROR(ram->StartPager(request.on_failure));
  if (records) ram->Record(record_time, is_watched);
  return ram;
}

}  // namespace kvmcore
