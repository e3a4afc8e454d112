// Calls sources without waiting for them. For the pager's thread, where the callbacks run too.
#pragma once

#include <functional>

#include "base/async_io.h"
#include "kvmcore/paging/page_source.h"

namespace kvmcore {

class SourceIo : public AsyncIo {
 public:
  using Done = std::function<void(const absl::Status&)>;
  using AsyncIo::AsyncIo;

  void Read(PageSource& source, uint64_t offset, std::span<std::byte> pages, Done done);
  void Write(PageStore& store, uint64_t offset, std::span<std::byte> pages, Done done);
  void Forget(PageStore& store, uint64_t offset, uint64_t size, Done done);

  // Tells `done`, for each of `pages`, whether the source has the same bytes.
  using Compared = std::function<void(const absl::Status&, const std::vector<bool>& is_same)>;
  void Compare(PageSource& source, uint64_t offset, std::span<const std::byte> pages,
               Compared done);
};

}  // namespace kvmcore
