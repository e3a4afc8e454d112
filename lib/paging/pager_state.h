// What the parts of a pager share. It belongs to the pager's thread.
#pragma once

#include <utility>

#include "kvmcore/paging/pager.h"
#include "paging/page_table.h"
#include "paging/paged_region.h"
#include "paging/source_io.h"

namespace kvmcore {

struct PagerState {
  // Notes the first error, which ends the pager's work. Returns whether it may go on.
  bool Check(const absl::Status& status) {
    error.Update(status);
    return error.ok();
  }

  // Makes `run` absent, with its contents at `home`.
  void MarkAbsent(PageRun run, Home home) {
    pages.Update(run, [&](PageInfo& info) {
      stats.read_ahead_wasted += info.ahead ? 1 : 0;
      info = PageInfo{.state = PageState::kAbsent, .home = home, .age = 0, .ahead = false};
    });
  }

  GuestMemory& memory;
  const PagerOptions options;
  const PagedRegion region;
  PageTable pages;
  SourceIo io;
  PagerStats stats = {};
  absl::Status error = {};
};

}  // namespace kvmcore
