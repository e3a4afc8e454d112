// RAM under our pager. A page that the guest touches for the first time is read from the snapshot,
// if there is one, and noted in its working set. Under a memory limit, pages are evicted to swap.
#include "base/bits.h"
#include "base/thread.h"
#include "machine/ram/backing.h"
#include "paging/pager_access.h"
#include "snapshot/prefetcher.h"
#include "snapshot/recording.h"

namespace kvmcore {
namespace {

// The snapshot, as the pager's source. It is read through the page cache, if there is one.
struct SavedPages final : PageSource {
  explicit SavedPages(const RamOrigin& origin)
      : uncached(origin.image),
        cached(origin.cached),
        working_set(*uncached, cached ? cached->spare_working_set() : "") {}

  snapshot::ChunkedImage& image() const {
    if (cached) return *cached;
    return *uncached;
  }

  absl::Status Read(uint64_t offset, std::span<std::byte> pages) override {
    working_set.Note({offset, pages.size()});
    return image().Read(offset, pages);
  }

  const std::shared_ptr<snapshot::MemoryImage> uncached;
  const std::shared_ptr<cache::CachedImage> cached;
  snapshot::WorkingSet working_set;
};

// What a migration has yet to bring, over the snapshot or else zeros.
struct ArrivingPages final : PageSource {
  ArrivingPages(std::shared_ptr<SavedPages> below, std::shared_ptr<migration::MissingPages> above)
      : saved(std::move(below)), missing(std::move(above)) {}

  absl::Status Read(uint64_t offset, std::span<std::byte> pages) override {
    if (saved) {
      RETURN_IF_ERROR(saved->Read(offset, pages));
    } else {
      std::ranges::fill(pages, std::byte{0});
    }
    return missing->Supply(offset, pages);
  }

  const std::shared_ptr<SavedPages> saved;
  const std::shared_ptr<migration::MissingPages> missing;
};

// The host's pages may be larger than frames.
std::vector<Extent> HostPagesOf(const snapshot::NeededChunk& chunk) {
  std::vector<Extent> runs = snapshot::RunsInChunk(chunk.offset, chunk.frames);
  for (Extent& run : runs) {
    const uint64_t start = AlignDown(run.offset, HostPageSize());
    run = {start, AlignUp(run.end(), HostPageSize()) - start};
  }
  return Coalesce(std::move(runs));
}

class PagedRam final : public RamBacking {
 public:
  // A restored guest has either `saved` or `embedders`, and one that boots has neither.
  PagedRam(std::unique_ptr<PagerAccess> pager, std::shared_ptr<SavedPages> saved,
           std::shared_ptr<PageSource> embedders)
      : RamBacking({.host = pager->host()}),
        saved_(std::move(saved)),
        embedders_(std::move(embedders)),
        pager_(std::move(pager)) {}

  // Installs the pages that earlier restores needed, while the guest starts, and learns of more.
  void UseWorkingSet(std::chrono::milliseconds record_time) {
    snapshot::WorkingSet& working_set = saved_->working_set;
    if (record_time.count() > 0 && working_set.BeginRecording()) {
      recording_.emplace(working_set, record_time, snapshot::Recording::Watcher());
    }
    snapshot::Prefetcher& prefetcher = prefetcher_.emplace(saved_->image(), UsableCpus());
    prefetcher.AddChunks(ChunksOf(working_set.SureRuns()), [this, &prefetcher](auto chunks) {
      if (!Offer(chunks)) prefetcher.Cancel();
    });
  }

  PagerAccess* pager() const override { return pager_.get(); }
  std::optional<PagerStats> pager_stats() const override { return pager_->stats(); }

  absl::Status Read(Window& window) const override {
    Window not_loaded = {.offset = window.offset, .frames = {}, .buffer = window.buffer};
    RETURN_IF_ERROR(pager_->Peek(window, not_loaded.frames));
    if (embedders_) {
      window.frames |= not_loaded.frames;
      return window.ForEachRun(not_loaded.frames, std::bind_front(&PageSource::Read, embedders_));
    }
    if (!saved_) return absl::OkStatus();
    RETURN_IF_ERROR(saved_->image().ReadWindow(not_loaded));
    window.frames |= not_loaded.frames;
    return absl::OkStatus();
  }

  FrameMask Touched(const Window& window) const override { return pager_->Touched(window); }

  std::vector<Extent> OccupiedWindows() const override {
    if (embedders_) return {{.offset = 0, .size = host().size()}};
    if (!saved_) return pager_->ReachedWindows();
    return Union(pager_->ReachedWindows(), saved_->uncached->DataWindows());
  }

  void SetGuestRunning(bool running) override {
    if (recording_) recording_->SetRunning(running);
  }

 private:
  // False if the pager has no more room, or the snapshot is damaged.
  bool Offer(std::span<const snapshot::NeededChunk> chunks) {
    std::vector<Extent> extents;
    std::vector<std::byte> pages;
    for (const snapshot::NeededChunk& chunk : chunks) {
      const std::vector<Extent> runs = HostPagesOf(chunk);
      const uint64_t start = runs.front().offset;
      std::array<std::byte, snapshot::kChunkSize> bytes;
      if (!saved_->image().Read(start, std::span(bytes).first(runs.back().end() - start)).ok())
        return false;
      for (const Extent& run : runs) {
        const std::span<const std::byte> needed =
            std::span(bytes).subspan(run.offset - start, run.size);
        extents.push_back(run);
        pages.insert(pages.end(), needed.begin(), needed.end());
      }
    }
    return pager_->Offer(extents, pages);
  }

  const std::shared_ptr<SavedPages> saved_;
  const std::shared_ptr<PageSource> embedders_;
  const std::unique_ptr<PagerAccess> pager_;
  std::optional<snapshot::Recording> recording_;
  std::optional<snapshot::Prefetcher> prefetcher_;
};

absl::Status Thrashing() {
  return absl::UnavailableError(
      "the guest is thrashing: it waits for pages over a third of the time; raise its memory "
      "limit");
}

}  // namespace

BackingOr MakePagedRam(const RamRequest& request, const RamOrigin* origin,
                       std::shared_ptr<migration::MissingPages> missing) {
  const bool has_image = origin != nullptr && origin->image;
  const auto saved = has_image ? std::make_shared<SavedPages>(*origin) : nullptr;
  const auto embedders = origin != nullptr ? origin->options.page_source : nullptr;
  PagerOptions options = {.size = request.size,
                          .source = embedders ? embedders : saved,
                          .limit = request.swap.memory_limit,
                          .swap = request.swap.store,
                          .on_failure = request.on_failure,
                          .drop_clean_pages = true,
                          .on_thrashing = [warn = request.on_warning] { warn(Thrashing()); }};
  // A page that has come late cannot be read again, and the snapshot's copy of it is stale.
  const bool has_late_pages = missing != nullptr;
  if (has_late_pages) {
    options.source = std::make_shared<ArrivingPages>(saved, std::move(missing));
    options.drop_clean_pages = false;
  }
  if (options.limit && !options.swap) {
    ASSIGN_OR_RETURN(options.swap, CreateSwapFile(request.swap.directory));
  }
  ASSIGN_OR_RETURN(std::unique_ptr<PagerAccess> pager, CreatePager(request.memory, options));

  auto ram = std::make_unique<PagedRam>(std::move(pager), saved, embedders);
  if (has_image && !has_late_pages) ram->UseWorkingSet(origin->options.record_time);
  return ram;
}

}  // namespace kvmcore
