// A `PageRequester` on a pager's loop.
#pragma once

#include <memory>

#include "kvmcore/paging/page_requester.h"
#include "paging/pager_loop.h"

namespace kvmcore {

std::unique_ptr<PageRequester> MakeRequester(PagerLoop& loop, RequesterOptions options);

}  // namespace kvmcore
