#include "store/courier_line.h"

#include <sys/uio.h>

#include "base/bits.h"
#include "base/unix_socket.h"
#include "snapshot/format.h"

namespace vmm {

Letter Letter::Of(Head head, const absl::Status& status) {
  head.code = status.code();
  return {.head = head, .body = std::string(status.message())};
}

void CourierLine::Send(const Letter& letter) const {
  const std::string bytes = kvmcore::StringOf(letter.head) + letter.body;
  if (letter.files.empty()) {
    std::ignore = TEMP_FAILURE_RETRY(write(fd(), bytes.data(), bytes.size()));
    return;
  }
  std::vector<int> files;
  files.reserve(letter.files.size());
  for (const kvmcore::Fd& file : letter.files) files.push_back(file.get());
  kvmcore::SendWithDescriptors(socket_, "vmm", bytes, files).IgnoreError();
}

std::optional<Letter> CourierLine::Receive(bool takes_files) {
  constexpr size_t kMaxFiles = 2;
  Letter letter = {};
  buffer_.resize(sizeof(letter.head) + kvmcore::snapshot::kChunkSize);
  ssize_t size = 0;
  if (takes_files) {
    const iovec room = {.iov_base = buffer_.data(), .iov_len = buffer_.size()};
    size = kvmcore::ReceiveWithDescriptors(fd(), room, kMaxFiles, letter.files);
  } else {
    size = TEMP_FAILURE_RETRY(read(fd(), buffer_.data(), buffer_.size()));
  }
  if (std::cmp_less(size, sizeof(letter.head))) return std::nullopt;
  std::memcpy(&letter.head, buffer_.data(), sizeof(letter.head));
  letter.body.assign(buffer_, sizeof(letter.head), size - sizeof(letter.head));
  return letter;
}

}  // namespace vmm
