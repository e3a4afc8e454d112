#include "migration/pages.h"

#include "base/thread.h"
#include "snapshot/codec.h"

namespace kvmcore::migration {
namespace {

// The target inflates on one thread, which keeps up with no more.
constexpr size_t kMostUsefulCompressors = 4;
constexpr uint64_t kSampleSize = CompressionChoice::kSampleSize;

}  // namespace

Iovecs BuffersOf(std::byte* start, const FrameMask& mask) {
  Iovecs buffers;
  for (const Extent& run : RunsOf(0, mask)) buffers.push_back({start + run.offset, run.size});
  return buffers;
}

PageSender::PageSender(Channel& channel, StatusBoard& board)
    : channel_(channel), board_(board), choice_(std::min(UsableCpus(), kMostUsefulCompressors)) {}

absl::Status PageSender::Send(uint32_t image, const Window& window, const FrameMask& zeros) {
  PagesHeader header = {
      .image = image, .offset = window.offset, .data = window.frames, .zeros = zeros};
  const Iovecs frames = BuffersOf(window.buffer, window.frames);
  const Plan plan = PlanFor(TotalSize(frames));
  if (plan == Plan::kSend) return SendAndTime(header, frames);

  ASSIGN_OR_RETURN(const WindowBuffers::Buffer room, buffers_.Take());
  if (plan == Plan::kSample) {
    RETURN_IF_ERROR(Compress(Slice(frames, 0, kSampleSize), *room).status());
    return SendAndTime(header, frames);
  }
  ASSIGN_OR_RETURN(const std::span<std::byte> compressed, Compress(frames, *room));
  if (compressed.empty()) return SendAndTime(header, frames);
  header.codec = snapshot::Codec::kZstd;
  return SendAndTime(header, BufferOf(compressed));
}

PageSender::Plan PageSender::PlanFor(uint64_t bytes) {
  if (bytes == 0) return Plan::kSend;
  const MutexLock lock(mutex_);
  if (choice_.ShouldCompress()) return Plan::kCompress;
  return bytes >= kSampleSize && choice_.ShouldSample() ? Plan::kSample : Plan::kSend;
}

// The frames are copied first, since the guest may be writing them.
absl::StatusOr<std::span<std::byte>> PageSender::Compress(std::span<const iovec> frames,
                                                          std::span<std::byte> room) {
  const Clock::time_point start = Clock::now();
  ASSIGN_OR_RETURN(const WindowBuffers::Buffer copy, buffers_.Take());
  const auto data = std::span(*copy).first(TotalSize(frames));
  auto end = data.begin();
  for (const iovec& run : frames) end = std::ranges::copy(BytesIn(run), end).out;
  const size_t size = snapshot::CompressHarder(data, room).size();

  const MutexLock lock(mutex_);
  choice_.NoteCompressed(data.size(), size, Clock::now() - start);
  return room.first(size < data.size() ? size : 0);
}

absl::Status PageSender::SendAndTime(PagesHeader header, Iovecs body) {
  body.insert(body.begin(), BufferOf(WritableBytesOf(header))[0]);
  const std::scoped_lock turn(turn_);
  const Clock::time_point start = Clock::now();
  RETURN_IF_ERROR(channel_.SendParts(Kind::kPages, body));
  board_.Count(header.all().bytes(), TotalSize(body));

  const MutexLock lock(mutex_);
  choice_.NoteSent(TotalSize(body), Clock::now() - start);
  return absl::OkStatus();
}

absl::StatusOr<PagesHeader> PageReceiver::ReadHeader(Channel& channel, const Message& message) {
  PagesHeader header;
  if (message.size < sizeof(header)) return channel.Unexpected(message);
  RETURN_IF_ERROR(channel.Read(BufferOf(WritableBytesOf(header))));

  const uint64_t stored_size = message.size - sizeof(header);
  const uint64_t size = header.data.count() * kFrameSize;
  const bool is_plain = header.codec == snapshot::Codec::kNone && stored_size == size;
  const bool is_compressed = header.codec == snapshot::Codec::kZstd && stored_size < size;
  if ((is_plain || is_compressed) && (header.data & header.zeros).none()) return header;
  return channel.Unexpected(message);
}

absl::Status PageReceiver::ReadData(Channel& channel, const Message& message,
                                    const PagesHeader& header, std::span<const iovec> places) {
  if (header.codec == snapshot::Codec::kNone) return channel.Read(places);

  compressed_.resize(kWindowSize);
  inflated_.resize(kWindowSize);
  const auto stored = std::span(compressed_).first(message.size - sizeof(header));
  const auto data = std::span(inflated_).first(TotalSize(places));
  RETURN_IF_ERROR(channel.Read(BufferOf(stored)));
  if (!snapshot::Inflate(header.codec, stored, data)) {
    return DataLoss("the stream's pages at {:#x} are damaged", header.offset);
  }
  Scatter(data, places, 0);
  return absl::OkStatus();
}

}  // namespace kvmcore::migration
