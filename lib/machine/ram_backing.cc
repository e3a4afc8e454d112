#include "machine/ram_backing.h"

#include "base/bits.h"
#include "base/mapping.h"
#include "snapshot/sweep.h"

namespace kvmcore {
namespace {

absl::Status CheckOrigin(const RamOrigin& origin, uint64_t size, const MachineConfig& config) {
  const RestoreOptions& options = origin.options;
  if (std::ranges::count(std::array{options.eager, config.memory_limit.has_value(),
                                    !options.fault_handler.empty()},
                         true) > 1) {
    return InvalidArgument("choose one of an eager restore, a memory limit and a fault handler");
  }
  if (!origin.image == options.fault_handler.empty())
    return InvalidArgument("a restore takes either a memory file or a fault handler");
  if (origin.image && origin.image->size() != size)
    return DataLoss("the memory file has another size than the machine");
  return absl::OkStatus();
}

bool CanBeMapped(const snapshot::MemoryImage& image) {
  return image.files().size() == 1 && image.files()[0].format() == MemoryFormat::kRaw;
}

}  // namespace

absl::StatusOr<std::unique_ptr<RamBacking>> RamBacking::Create(GuestMemory& memory, uint64_t size,
                                                               const MachineConfig& config,
                                                               const RamOrigin* origin,
                                                               const OnFailure& on_failure) {
  auto ram = std::make_unique<RamBacking>();
  if (origin) RETURN_IF_ERROR(CheckOrigin(*origin, size, config));
  // No file can be mapped on reserved huge pages, nor paged into them, so they are loaded at once.
  if (origin && config.page_size == PageSize::kHuge) ram->TryReservedPages(size, config);
  if (origin && !origin->options.eager && !ram->has_reserved_pages_) ram->image_ = origin->image;

  if (config.memory_limit || (ram->image_ && !CanBeMapped(*ram->image_))) {
    if (ram->image_)
      ram->recorder_ =
          std::make_shared<snapshot::Recorder>(ram->image_, origin->options.record_time);
    RETURN_IF_ERROR(ram->StartPager(memory, size, config, on_failure));
  } else if (ram->image_) {
    ASSIGN_OR_RETURN(ram->host_, HostMemory::File(ram->image_->files()[0].file().fd(), 0, size,
                                                  Sharing::kCopyOnWrite));
  } else if (origin && !origin->image) {
    RETURN_IF_ERROR(ram->HandOver(memory, size, origin->options.fault_handler, on_failure));
  } else if (origin) {
    if (!ram->has_reserved_pages_) {
      const PageSize pages = std::min(config.page_size, PageSize::kTransparentHuge);
      ASSIGN_OR_RETURN(ram->host_, HostMemory::Anonymous(size, pages));
    }
    RETURN_IF_ERROR(ram->LoadAll(*origin->image, origin->options.progress));
  } else {
    ASSIGN_OR_RETURN(ram->host_, HostMemory::Anonymous(size, config.page_size));
    ram->has_reserved_pages_ = config.page_size == PageSize::kHuge;
  }
  return ram;
}

// A snapshot must open on any host, so a lack of them is no error.
void RamBacking::TryReservedPages(uint64_t size, const MachineConfig& config) {
  const absl::StatusOr<HostMemory> pages = HostMemory::Anonymous(size, PageSize::kHuge);
  has_reserved_pages_ = pages.ok();
  if (pages.ok()) {
    host_ = *pages;
  } else if (config.on_warning) {
    config.on_warning(
        FailedPrecondition("the guest had huge pages, and goes on with small ones: {}",
                           std::string(pages.status().message())));
  }
}

absl::Status RamBacking::HandOver(GuestMemory& memory, uint64_t size,
                                  const std::filesystem::path& socket,
                                  const OnFailure& on_failure) {
  if (!has_reserved_pages_) {
    ASSIGN_OR_RETURN(host_, HostMemory::Anonymous(size, PageSize::kBase));
  }
  const uint64_t page_size = has_reserved_pages_ ? kReservedPageSize : HostPageSize();
  ASSIGN_OR_RETURN(handler_, FaultHandlerLink::Connect(memory, {.socket = socket,
                                                                .host = host_,
                                                                .page_size = page_size,
                                                                .on_failure = on_failure}));
  return absl::OkStatus();
}

void RamBacking::OnStop(std::function<bool()> has_ended) {
  if (handler_) handler_->GiveUpSoonUnless(std::move(has_ended));
}

absl::Status RamBacking::CheckFile() const {
  return image_ && !pager_ ? image_->files()[0].file().CheckNotShrunk() : absl::OkStatus();
}

absl::StatusOr<std::vector<Extent>> RamBacking::Touched(std::span<const Extent> extents,
                                                        const Fd& pagemap) const {
  Mutex mutex;
  std::vector<Extent> touched;
  const auto add_touched = [&](Window& window) {
    const FrameMask asked = window.frames;
    FrameMask untouched;
    if (pager_) {
      RETURN_IF_ERROR(pager_->Peek(window, untouched));
    } else {
      untouched = UntouchedFrames(window, pagemap);
    }
    const MutexLock lock(mutex);
    return window.ForEachRun(asked & ~untouched, [&](uint64_t offset, std::span<std::byte> run) {
      touched.push_back({offset, run.size()});
      return absl::OkStatus();
    });
  };
  RETURN_IF_ERROR(snapshot::Sweep(extents, {}, add_touched));
  return Coalesce(std::move(touched));
}

absl::Status RamBacking::StartPager(GuestMemory& memory, uint64_t size, const MachineConfig& config,
                                    const OnFailure& on_failure) {
  PagerOptions options = {size, recorder_, config.memory_limit, config.swap, on_failure};
  if (options.limit && !options.swap) {
    ASSIGN_OR_RETURN(options.swap, CreateSwapFile(config.swap_directory));
  }
  ASSIGN_OR_RETURN(pager_, CreatePager(memory, options));
  host_ = pager_->host();
  if (image_) {
    ASSIGN_OR_RETURN(replay_, snapshot::StartReplay(
                                  *image_, *pager_, closing_.get_token(),
                                  std::bind_front(&snapshot::Recorder::ContinueFrom, recorder_)));
  }
  return absl::OkStatus();
}

absl::Status RamBacking::LoadAll(const snapshot::MemoryImage& image,
                                 const Progress& progress) const {
  return snapshot::Sweep(std::array{Extent{0, image.size()}}, progress, [&](const Window& window) {
    Window in_place = {window.offset, window.frames, host_.data() + window.offset};
    return image.ReadWindow(in_place);
  });
}

void RamBacking::OnGuestStart() {
  if (recorder_) recorder_->StartClock();
}

// Those with no page of their own (Linux's Documentation/admin-guide/mm/pagemap.rst).
FrameMask RamBacking::UntouchedFrames(const Window& window, const Fd& pagemap) const {
  constexpr uint64_t kPresentOrSwapped = Bits({63, 62});
  constexpr uint64_t kOfAFile = Bits({61});
  const uint64_t page_size = HostPageSize();
  std::array<uint64_t, FrameMask().size()> entries;
  const auto pages = std::span(entries).first(kWindowSize / page_size);
  const uint64_t first = (host_.range().start + window.offset).value() / page_size;
  FrameMask untouched;
  if (!ReadAll(pagemap.get(), "pagemap", first * sizeof(uint64_t), std::as_writable_bytes(pages))
           .ok())
    return untouched;
  for (size_t frame = 0; frame < untouched.size(); ++frame) {
    const uint64_t entry = pages[frame * kFrameSize / page_size];
    untouched[frame] = !(entry & kPresentOrSwapped) || (entry & kOfAFile);
  }
  return untouched & window.frames;
}

absl::Status RamBacking::Read(Window& window, const Fd& pagemap) const {
  Window untouched = {window.offset, {}, window.buffer};
  if (pager_) {
    RETURN_IF_ERROR(pager_->Peek(window, untouched.frames));
  } else {
    if (!handler_) untouched.frames = UntouchedFrames(window, pagemap);
    window.frames &= ~untouched.frames;
    RETURN_IF_ERROR(
        window.ForEachRun(window.frames, [&](uint64_t offset, std::span<std::byte> bytes) {
          std::memcpy(bytes.data(), host_.data() + offset, bytes.size());
          return absl::OkStatus();
        }));
  }
  if (!image_) return absl::OkStatus();
  RETURN_IF_ERROR(image_->ReadWindow(untouched));
  window.frames |= untouched.frames;
  return absl::OkStatus();
}

}  // namespace kvmcore
