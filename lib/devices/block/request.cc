#include "devices/block/request.h"

#include "base/bits.h"
#include "base/status.h"

namespace kvmcore {

absl::StatusOr<uint64_t> BlockRequest::Start(Context& context, VirtioQueue& queue,
                                             VirtioChain chain) {
  if (chain.readable_size() < sizeof(Header) || chain.writable_size() == 0) {
    return InvalidArgument("a request has no room for its header or its status");
  }
  auto request = std::make_unique<BlockRequest>(context, queue, std::move(chain));
  if (const std::optional<Answer> answer = request->Prepare()) {
    if (*answer != Answer::kOk) context.totals.invalid += 1;
    request->Finish(*answer);
    return 0;
  }
  const Transfer transfer = request->BeginTransfer();
  const bool only_frees = request->header_.type == Type::kDiscard || request->may_free_;
  const uint64_t bytes = only_frees ? 0 : request->size_;
  context.io.Start(std::move(request), transfer);
  return bytes;
}

// It has no descriptor if the request needs a thread.
Transfer BlockRequest::BeginTransfer() {
  FilePlace place;
  if (header_.type == Type::kIn) place = context_.image->PlaceToRead(extent());
  if (header_.type == Type::kOut && !context_.write_through) {
    place = context_.image->BeginDirectWrite(extent());
    is_writing_directly_ = place.fd >= 0;
  }
  return {.direction = is_writing_directly_ ? Direction::kWrite : Direction::kRead,
          .fd = place.fd,
          .offset = place.offset,
          .buffers = data_};
}

void BlockRequest::OnTransferEnd(bool whole) {
  if (is_writing_directly_) context_.image->EndDirectWrite(extent(), whole);
}

std::optional<BlockRequest::Answer> BlockRequest::Prepare() {
  chain_.Read(0, WritableBytesOf(header_));
  switch (header_.type) {
    case Type::kIn:
      size_ = chain_.writable_size() - 1;
      data_ = Slice(chain_.writable(), 0, size_);
      return CheckExtent();
    case Type::kOut:
      size_ = chain_.readable_size() - sizeof(Header);
      data_ = Slice(chain_.readable(), sizeof(Header), size_);
      return CheckExtent();
    case Type::kFlush:
      return std::nullopt;
    case Type::kDiscard:
    case Type::kWriteZeros:
      return PrepareToClear();
    case Type::kGetId:
      chain_.Write(0, std::as_bytes(std::span(context_.serial)));
      return Answer::kOk;
  }
  return Answer::kUnsupported;
}

std::optional<BlockRequest::Answer> BlockRequest::PrepareToClear() {
  constexpr uint32_t kUnmap = 1;
  struct {
    uint64_t sector;
    uint32_t sectors;
    uint32_t flags;
  } extent{};
  if (chain_.readable_size() != sizeof(Header) + sizeof(extent)) return Answer::kIoError;
  chain_.Read(sizeof(Header), WritableBytesOf(extent));
  const uint32_t known_flags = header_.type == Type::kWriteZeros ? kUnmap : 0;
  if ((extent.flags & ~known_flags) != 0) return Answer::kUnsupported;
  may_free_ = extent.flags == kUnmap;
  header_.sector = extent.sector;
  size_ = extent.sectors * kSectorSize;
  return CheckExtent();
}

std::optional<BlockRequest::Answer> BlockRequest::CheckExtent() const {
  const DiskBackend& image = *context_.image;
  const bool is_allowed = !image.read_only() || header_.type == Type::kIn;
  if (!is_allowed || !image.Contains(header_.sector, size_)) return Answer::kIoError;
  return std::nullopt;
}

absl::Status BlockRequest::Run() {
  DiskBackend& image = *context_.image;
  if (header_.type == Type::kIn) return image.Read(extent().offset, data_);
  if (header_.type == Type::kFlush) return image.Flush();
  RETURN_IF_ERROR(Change());
  return context_.write_through ? image.Flush() : absl::OkStatus();
}

absl::Status BlockRequest::Change() {
  DiskBackend& image = *context_.image;
  if (header_.type == Type::kDiscard) return image.Discard(extent());
  if (header_.type == Type::kWriteZeros) return image.WriteZeros(extent(), may_free_);
  return image.Write(extent().offset, data_);
}

void BlockRequest::End(const absl::Status& result) {
  if (header_.type != Type::kIn) context_.write_logs.Add(extent());
  if (result.ok()) {
    CountSuccess();
    Finish(Answer::kOk);
  } else if (absl::IsResourceExhausted(result)) {
    context_.on_full(result, queue_, std::move(chain_));
  } else {
    context_.on_error(result);
    Finish(Answer::kIoError);
  }
}

void BlockRequest::CountSuccess() {
  Totals& totals = context_.totals;
  if (header_.type == Type::kIn) {
    totals.reads += 1;
    totals.read_bytes += size_;
  } else if (header_.type == Type::kOut) {
    totals.writes += 1;
    totals.written_bytes += size_;
  } else if (header_.type == Type::kFlush) {
    totals.flushes += 1;
  }
}

void BlockRequest::Finish(Answer answer) {
  const uint32_t room = chain_.writable_size();
  chain_.Write(room - 1, BytesOf(answer));
  queue_.Push(std::move(chain_), room);
}

}  // namespace kvmcore
