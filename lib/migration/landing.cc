#include "migration/landing.h"

namespace kvmcore::migration {
namespace {

// Every fault's answer queues behind what others have read ahead.
constexpr uint64_t kLateReadAhead = 256_KiB;

// The source's pages may be smaller than ours.
FrameMask WholeHostPages(const FrameMask& frames) {
  FrameMask whole;
  for (const Extent& run : RunsOf(0, frames)) whole |= FramesOf(Widen(run, HostPageSize()));
  return whole;
}

}  // namespace

bool Destination::BeganBlank(uint64_t window) const {
  const auto next = std::ranges::upper_bound(data_windows, window, {}, &Extent::end);
  return next == data_windows.end() || next->offset > window;
}

absl::StatusOr<std::string> Landing::TakeUntilState(absl::FunctionRef<void()> on_progress) {
  while (true) {
    ASSIGN_OR_RETURN(const Message message, channel_.Receive());
    if (message.kind == Kind::kState) {
      ASSIGN_OR_RETURN(std::string state, channel_.ReadBody(message));
      RETURN_IF_ERROR(destination_.flush_disks());
      return state;
    }
    RETURN_IF_ERROR(Take(message));
    on_progress();
  }
}

absl::Status Landing::Take(const Message& message) {
  if (message.kind == Kind::kPages) return TakePages(message);
  if (message.kind == Kind::kMissing) return TakeListOfMissing(message);
  if (message.kind != Kind::kEndOfRound || message.size != 0) return channel_.Unexpected(message);

  board_.Change([](MigrationStatus& status) { ++status.rounds; });
  RETURN_IF_ERROR(destination_.flush_disks());  // Now, so that little is left for the pause.
  return channel_.Send(Kind::kRoundTaken);
}

absl::Status Landing::TakePages(const Message& message) {
  ASSIGN_OR_RETURN(const PagesHeader header, PageReceiver::ReadHeader(channel_, message));
  board_.Count(0, message.size);
  return header.image == kMemory ? TakeMemory(message, header) : TakeBlocks(message, header);
}

// The data goes from the socket straight into the guest's memory.
absl::Status Landing::TakeMemory(const Message& message, const PagesHeader& header) {
  RETURN_IF_ERROR(CheckWithin(header.all(), destination_.memory.size()));
  const Iovecs places = BuffersOf(&destination_.memory[header.offset], header.data);
  RETURN_IF_ERROR(receiver_.ReadData(channel_, message, header, places));

  FrameMask& written = written_[header.offset];
  const FrameMask to_clear =
      destination_.BeganBlank(header.offset) ? header.zeros & written : header.zeros;
  written = (written | header.data) & ~header.zeros;
  for (const Extent& run : RunsOf(header.offset, to_clear)) {
    RETURN_IF_ERROR(destination_.clear(run));
  }
  return absl::OkStatus();
}

absl::Status Landing::TakeBlocks(const Message& message, const PagesHeader& header) {
  const auto disk = destination_.disks.find(header.image);
  if (disk == destination_.disks.end()) {
    return DataLoss("the stream has blocks for disk {}, which takes none", header.image);
  }
  RETURN_IF_ERROR(CheckWithin(header.all(), disk->second.size));
  blocks_.resize(kWindowSize);
  Window window = {.offset = header.offset, .frames = header.data, .buffer = blocks_.data()};
  RETURN_IF_ERROR(
      receiver_.ReadData(channel_, message, header, BuffersOf(window.buffer, window.frames)));
  return disk->second.sink->WriteWindow(window, header.zeros);
}

absl::Status Landing::TakeListOfMissing(const Message& message) {
  if (!destination_.missing || message.size % sizeof(FrameSet) != 0) {
    return channel_.Unexpected(message);
  }
  std::vector<FrameSet> sets(message.size / sizeof(FrameSet));
  RETURN_IF_ERROR(channel_.Read(BufferOf(std::as_writable_bytes(std::span(sets)))));
  for (const FrameSet& set : sets) {
    RETURN_IF_ERROR(CheckWithin(set, destination_.memory.size()));
    missing_[set.offset] |= WholeHostPages(set.frames);
  }
  return absl::OkStatus();
}

// They are listed first. Otherwise the pager could read one ahead, as it was at first, in between.
absl::Status Landing::UnloadMissing() {
  if (missing_.empty()) return absl::OkStatus();
  std::vector<Extent> extents;
  for (const auto& [offset, frames] : missing_) {
    destination_.missing->Add({.offset = offset, .frames = frames});
    for (const Extent& run : RunsOf(offset, frames)) Extend(extents, run);
  }
  board_.Change([](MigrationStatus& status) { status.uses_post_copy = true; });
  destination_.limit_read_ahead(kLateReadAhead);
  RETURN_IF_ERROR(destination_.unload(extents));
  destination_.missing->NoteUnloaded();
  return absl::OkStatus();
}

}  // namespace kvmcore::migration
