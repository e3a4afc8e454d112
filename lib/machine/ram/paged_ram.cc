// RAM under our pager. A page that the guest touches for the first time is read from the snapshot,
// if there is one, and noted in its working set. Under a memory limit, pages are evicted to swap.
#include <thread>

#include "machine/ram/backing.h"
#include "paging/pager_access.h"
#include "snapshot/working_set.h"

namespace kvmcore {
namespace {

class PagedRam final : public RamBacking {
 public:
  // `image` and `recorder` are null for a guest that boots.
  PagedRam(std::unique_ptr<PagerAccess> pager, std::shared_ptr<snapshot::MemoryImage> image,
           std::shared_ptr<snapshot::Recorder> recorder)
      : RamBacking({.host = pager->host()}),
        image_(std::move(image)),
        recorder_(std::move(recorder)),
        pager_(std::move(pager)) {}
  ~PagedRam() override { closing_.request_stop(); }

  // Installs the pages that earlier restores needed, while the guest starts.
  absl::Status StartReplay() {
    const auto record_from_there = std::bind_front(&snapshot::Recorder::AppendAt, recorder_);
    ASSIGN_OR_RETURN(
        replay_, snapshot::StartReplay(*image_, *pager_, closing_.get_token(), record_from_there));
    return absl::OkStatus();
  }

  Pager* pager() const override { return pager_.get(); }

  absl::Status Read(Window& window, const Pagemap& /*pagemap*/) const override {
    Window not_loaded = {.offset = window.offset, .frames = {}, .buffer = window.buffer};
    RETURN_IF_ERROR(pager_->Peek(window, not_loaded.frames));
    if (!image_) return absl::OkStatus();
    RETURN_IF_ERROR(image_->ReadWindow(not_loaded));
    window.frames |= not_loaded.frames;
    return absl::OkStatus();
  }

  absl::StatusOr<FrameMask> Touched(Window& window, const Pagemap& /*pagemap*/) const override {
    const FrameMask asked = window.frames;
    FrameMask not_loaded;
    RETURN_IF_ERROR(pager_->Peek(window, not_loaded));
    return asked & ~not_loaded;
  }

  void SetGuestRunning(bool running) override {
    if (recorder_) recorder_->SetRunning(running);
  }

 private:
  const std::shared_ptr<snapshot::MemoryImage> image_;
  const std::shared_ptr<snapshot::Recorder> recorder_;
  const std::unique_ptr<PagerAccess> pager_;
  std::stop_source closing_;
  std::jthread replay_;
};

}  // namespace

BackingOr MakePagedRam(const RamRequest& request, const RamOrigin* origin) {
  // The pager reads the snapshot through the recorder, so that this learns what the guest needs.
  std::shared_ptr<snapshot::MemoryImage> image;
  std::shared_ptr<snapshot::Recorder> recorder;
  if (origin != nullptr) {
    image = origin->image;
    recorder = std::make_shared<snapshot::Recorder>(image, origin->options.record_time);
  }

  PagerOptions options = {.size = request.size,
                          .source = recorder,
                          .limit = request.swap.memory_limit,
                          .swap = request.swap.store,
                          .on_failure = request.on_failure};
  if (options.limit && !options.swap) {
    ASSIGN_OR_RETURN(options.swap, CreateSwapFile(request.swap.directory));
  }
  ASSIGN_OR_RETURN(std::unique_ptr<PagerAccess> pager, CreatePager(request.memory, options));

  auto ram = std::make_unique<PagedRam>(std::move(pager), image, recorder);
  if (image) RETURN_IF_ERROR(ram->StartReplay());
  return ram;
}

}  // namespace kvmcore
