// Puts the pages and blocks that come ahead of a guest in their places. For one thread.
#pragma once

#include <map>

#include "base/image.h"
#include "migration/missing_pages.h"
#include "migration/pages.h"

namespace kvmcore::migration {

// What the target has made ready for the guest.
struct Destination {
  struct Disk {
    uint64_t size;  // Whole frames.
    Sink* sink;
  };

  std::span<std::byte> memory;
  std::vector<Extent> data_windows = {};      // Outside these the memory begins as zeros.
  std::function<absl::Status(Extent)> clear;  // Makes whole frames of it zeros.
  std::map<uint32_t, Disk> disks = {};        // By number.
  std::function<absl::Status()> flush_disks;

  // The rest are for a post-copy, and are empty unless the source may make one.
  std::shared_ptr<MissingPages> missing = {};
  // Drops these pages, so that the next touch of each asks `missing`.
  std::function<absl::Status(std::span<const Extent>)> unload = {};
  std::function<absl::Status(std::span<const Extent>)> load = {};  // As in `MissingPages::Pager`.
  std::function<void(uint64_t bytes)> limit_read_ahead = {};

  bool BeganBlank(uint64_t window) const;
};

class Landing {
 public:
  Landing(Channel& channel, const Destination& destination, StatusBoard& board)
      : channel_(channel), destination_(destination), board_(board) {}

  // Takes all that comes up to the guest's state, and returns that. `on_progress` is called
  // after each message.
  absl::StatusOr<std::string> TakeUntilState(absl::FunctionRef<void()> on_progress);
  // Drops the pages that have been written on the source since they came. The pager may ask for
  // some meanwhile, so the source's answers must be read by then.
  absl::Status UnloadMissing();

 private:
  absl::Status Take(const Message& message);
  absl::Status TakePages(const Message& message);
  absl::Status TakeMemory(const Message& message, const PagesHeader& header);
  absl::Status TakeBlocks(const Message& message, const PagesHeader& header);
  absl::Status TakeListOfMissing(const Message& message);

  Channel& channel_;
  const Destination& destination_;
  StatusBoard& board_;
  PageReceiver receiver_;
  std::map<uint64_t, FrameMask> written_;  // By window, the frames that have been given data.
  std::map<uint64_t, FrameMask> missing_;
  std::vector<std::byte> blocks_;
};

}  // namespace kvmcore::migration
