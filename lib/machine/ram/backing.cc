#include "machine/ram/backing.h"

#include <cstring>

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
  const bool has_both_or_neither = has_file == has_handler;
  if (has_both_or_neither) {
    return InvalidArgument("a restore takes either a memory file or a fault handler");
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

bool IsOneRawFile(const snapshot::MemoryImage& image) {
  return image.files().size() == 1 && image.files()[0].format() == MemoryFormat::kRaw;
}

}  // namespace

BackingOr ChooseBacking(const RamRequest& request) {
  if (request.swap.memory_limit) return MakePagedRam(request, nullptr);
  ASSIGN_OR_RETURN(const RamMapping mapping, MapAnonymous(request.size, request.page_size));
  return MakeAnonymousRam(mapping);
}

BackingOr ChooseBacking(const RamRequest& request, const RamOrigin& origin) {
  RETURN_IF_ERROR(CheckOrigin(request, origin));
  const RestoreOptions& options = origin.options;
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

  if (IsOneRawFile(*origin.image) && !request.swap.memory_limit) return MapRam(origin.image);

  // The usual case: the snapshot is packed, or a diff, or the guest has a memory limit.
  return MakePagedRam(request, &origin);
}

absl::Status RamBacking::CopyOut(const Window& window) const {
  return window.ForEachRun(window.frames, [this](uint64_t offset, std::span<std::byte> place) {
    std::memcpy(place.data(), host().data() + offset, place.size());
    return absl::OkStatus();
  });
}

}  // namespace kvmcore
