#include "machine/ram/backing.h"

namespace kvmcore {
namespace {

absl::Status CheckOrigin(const RamRequest& request, const RamOrigin& origin) {
  const bool has_handler = !origin.options.fault_handler.empty();
  const bool has_limit = request.swap.memory_limit.has_value();
  const auto chosen =
      std::ranges::count(std::array{origin.options.eager, has_limit, has_handler}, true);
  if (chosen > 1) {
    return InvalidArgument("choose one of an eager restore, a memory limit and a fault handler");
  }
  const bool has_file = origin.image != nullptr;
  const bool has_source = origin.options.page_source != nullptr;
  if (std::ranges::count(std::array{has_file, has_handler, has_source}, true) != 1) {
    return InvalidArgument(
        "a restore takes either a memory file or a fault handler or a page source");
  }
  if (has_source && (origin.options.eager || request.page_size == PageSize::kHuge)) {
    return InvalidArgument(
        "a page source goes with neither an eager restore nor reserved huge pages");
  }
  if (has_file && origin.image->size() != request.size) {
    return DataLoss("the memory file has another size than the machine");
  }
  return absl::OkStatus();
}

absl::StatusOr<RamMapping> MapAnonymous(uint64_t size, PageSize page_size) {
  ASSIGN_OR_RETURN(const HostMemory host, HostMemory::Anonymous(size, page_size));
  return RamMapping{.host = host, .has_reserved_pages = page_size == PageSize::kHuge};
}

// A snapshot must open on any host, so a lack of reserved huge pages is only a warning.
std::optional<RamMapping> ReservedPagesIfWanted(const RamRequest& request) {
  if (request.page_size != PageSize::kHuge) return std::nullopt;
  const absl::StatusOr<RamMapping> mapping = MapAnonymous(request.size, PageSize::kHuge);
  if (mapping.ok()) return *mapping;
  request.on_warning(FailedPrecondition("the guest had huge pages, and goes on with small ones: {}",
                                        std::string(mapping.status().message())));
  return std::nullopt;
}

// A restore goes on without a cache. That is worth a warning only if someone chose its place.
void NoteNoCache(const RamRequest& request, const absl::Status& why) {
  if (!request.cache || request.cache->directory.empty()) return;
  request.on_warning(
      FailedPrecondition("going on without the page cache: {}", std::string(why.message())));
}

// Null if there is no cache, or it is of no use.
std::shared_ptr<cache::CachedImage> OpenCached(const RamRequest& request, const RamOrigin& origin) {
  const std::optional<CacheOptions> options =
      request.cache && request.cache->size != 0 ? request.cache : std::nullopt;
  if (!options && !origin.image->is_of_a_fork()) return nullptr;
  if (!cache::CachedImage::Suits(*origin.image)) return nullptr;
  // What a guest put in the cache would be memory beyond its limit.
  const cache::Room room =
      request.swap.memory_limit ? cache::Room::kNone : cache::Room::kByEvicting;
  const auto cached = cache::CachedImage::Open(options, origin.image, room);
  if (!cached.ok()) NoteNoCache(request, cached.status());
  return cached.value_or(nullptr);
}

}  // namespace

BackingOr ChooseBacking(const RamRequest& request) {
  if (request.swap.memory_limit) return MakePagedRam(request, nullptr);
  if (request.is_shared) {
    ASSIGN_OR_RETURN(const HostMemory file, HostMemory::Memfd(request.size));
    return MakeAnonymousRam({.host = file});
  }
  ASSIGN_OR_RETURN(const RamMapping mapping, MapAnonymous(request.size, request.page_size));
  return MakeAnonymousRam(mapping);
}

BackingOr ChooseBacking(const RamRequest& request, RamOrigin origin) {
  RETURN_IF_ERROR(CheckOrigin(request, origin));
  const RestoreOptions& options = origin.options;
  if (options.page_source) return MakePagedRam(request, &origin);
  const std::optional<RamMapping> reserved = ReservedPagesIfWanted(request);

  if (!options.fault_handler.empty()) {
    if (reserved) return HandRamOver(request, *reserved, options.fault_handler);
    ASSIGN_OR_RETURN(const RamMapping mapping, MapAnonymous(request.size, PageSize::kBase));
    return HandRamOver(request, mapping, options.fault_handler);
  }

  // No file can be mapped on reserved pages, and our pager cannot fill them.
  if (reserved) return LoadAnonymousRam(*reserved, *origin.image, options.progress);

  if (options.eager) {
    const bool lacks_reserved_pages = request.page_size == PageSize::kHuge;
    const PageSize pages = lacks_reserved_pages ? PageSize::kTransparentHuge : request.page_size;
    ASSIGN_OR_RETURN(const RamMapping mapping, MapAnonymous(request.size, pages));
    return LoadAnonymousRam(mapping, *origin.image, options.progress);
  }

  const bool has_limit = request.swap.memory_limit.has_value();
  origin.cached = OpenCached(request, origin);
  if (origin.cached && origin.cached->has_room() && !has_limit) {
    BackingOr cached = MakeCachedRam(request, origin);
    if (cached.ok()) return cached;  // The usual case.
    NoteNoCache(request, cached.status());
  }
  if (origin.image->is_one_raw_file() && !has_limit) return MapRam(origin.image);
  return MakePagedRam(request, &origin);
}

BackingOr ChooseBackingToArrive(const RamRequest& request, RamOrigin origin,
                                std::shared_ptr<migration::MissingPages> missing) {
  if (missing) {
    if (request.page_size == PageSize::kHuge) {
      return FailedPrecondition("post-copy does not go with reserved huge pages");
    }
    if (!origin.image) return MakePagedRam(request, nullptr, std::move(missing));
    RETURN_IF_ERROR(CheckOrigin(request, origin));
    origin.cached = OpenCached(request, origin);
    return MakePagedRam(request, &origin, std::move(missing));
  }
  if (origin.image) return ChooseBacking(request, std::move(origin));
  if (request.page_size != PageSize::kHuge) return ChooseBacking(request);
  if (const auto reserved = ReservedPagesIfWanted(request)) return MakeAnonymousRam(*reserved);
  ASSIGN_OR_RETURN(const RamMapping mapping,
                   MapAnonymous(request.size, PageSize::kTransparentHuge));
  return MakeAnonymousRam(mapping);
}

absl::Status RamBacking::ReadOver(const Image& image, const FrameMask& touched,
                                  Window& window) const {
  Window untouched = window;
  untouched.frames &= ~touched;
  window.frames &= touched;
  RETURN_IF_ERROR(CopyOut(window));
  RETURN_IF_ERROR(image.ReadWindow(untouched));
  window.frames |= untouched.frames;
  return absl::OkStatus();
}

absl::Status RamBacking::CopyOut(const Window& window) const {
  return window.ForEachRun(window.frames, [this](uint64_t offset, std::span<std::byte> place) {
    CopyWhileInUse(place.data(), host().data() + offset, place.size());
    return absl::OkStatus();
  });
}

}  // namespace kvmcore
