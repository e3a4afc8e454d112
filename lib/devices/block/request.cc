#include "devices/block/request.h"

#include "base/bits.h"
#include "base/status.h"

namespace kvmcore {

absl::Status BlockRequest::Start(Context& context, VirtioChain chain) {
  if (chain.readable_size() < sizeof(Header) || chain.writable_size() == 0) {
    return InvalidArgument("a request has no room for its header or its status");
  }
  auto request = std::make_unique<BlockRequest>(context, std::move(chain));
  if (const std::optional<Answer> answer = request->Prepare()) {
    request->Finish(*answer);
    return absl::OkStatus();
  }
  const Header& header = request->header_;
  if (header.type == Type::kIn || (header.type == Type::kOut && !context.write_through)) {
    const Direction direction = header.type == Type::kIn ? Direction::kRead : Direction::kWrite;
    const Transfer transfer = {.direction = direction,
                               .fd = context.image->direct_fd(),
                               .offset = header.sector * kSectorSize,
                               .buffers = request->data_};
    context.io.Start(std::move(request), transfer);
  } else {
    context.io.Start(std::move(request));
  }
  return absl::OkStatus();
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
      return PrepareDiscard();
    case Type::kGetId:
      chain_.Write(0, std::as_bytes(std::span(context_.serial)));
      return Answer::kOk;
  }
  return Answer::kUnsupported;
}

std::optional<BlockRequest::Answer> BlockRequest::PrepareDiscard() {
  struct {
    uint64_t sector;
    uint32_t sectors;
    uint32_t flags;
  } extent{};
  if (chain_.readable_size() != sizeof(Header) + sizeof(extent)) return Answer::kIoError;
  chain_.Read(sizeof(Header), WritableBytesOf(extent));
  if (extent.flags != 0) return Answer::kUnsupported;
  header_.sector = extent.sector;
  size_ = extent.sectors * kSectorSize;
  return CheckExtent();
}

std::optional<BlockRequest::Answer> BlockRequest::CheckExtent() const {
  const DiskBackend& image = *context_.image;
  const bool fits = size_ % kSectorSize == 0 && size_ <= image.size() &&
                    header_.sector <= (image.size() - size_) / kSectorSize;
  if (!fits || (image.read_only() && header_.type != Type::kIn)) return Answer::kIoError;
  return std::nullopt;
}

absl::Status BlockRequest::Run() {
  DiskBackend& image = *context_.image;
  const uint64_t offset = header_.sector * kSectorSize;
  if (header_.type == Type::kIn) return image.Read(offset, data_);
  if (header_.type == Type::kDiscard) return image.Discard(offset, size_);
  if (header_.type == Type::kOut) {
    RETURN_IF_ERROR(image.Write(offset, data_));
    if (!context_.write_through) return absl::OkStatus();
  }
  return image.Flush();
}

void BlockRequest::End(const absl::Status& result) {
  if (result.ok()) {
    Finish(Answer::kOk);
  } else if (absl::IsResourceExhausted(result)) {
    context_.on_full(result, std::move(chain_));
  } else {
    context_.on_error(result);
    Finish(Answer::kIoError);
  }
}

void BlockRequest::Finish(Answer answer) {
  const uint32_t room = chain_.writable_size();
  chain_.Write(room - 1, BytesOf(answer));
  context_.queue->Push(std::move(chain_), room);
}

}  // namespace kvmcore
