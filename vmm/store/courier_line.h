// What a guest's process and its courier say to each other. Both are the same program.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include <absl/status/status.h>

#include "kvmcore/base/fd.h"

namespace vmm {

struct Letter {
  enum class Kind : uint32_t {  // NOLINT(performance-enum-size): so that there is no padding.
    // From the courier. It begins with each layer, and then the state or else an error.
    kLayer,    // Of image `layer`. It has the stand-in's path, and that and the chunks' file.
    kState,    // It has the state's file.
    kWarning,  // At any time.
    kAnswer,   // To the read with that `tag`. It has the stored bytes.
    // To the courier.
    kRead,    // Chunk `first` of a layer, whose size is `last`.
    kAdvise,  // Its chunks from `first` to `last`.
    kGoodbye,
  };

  struct Head {
    Kind kind;
    absl::StatusCode code = absl::StatusCode::kOk;  // If it is not, the body is the message.
    uint32_t tag = 0;
    uint32_t layer = 0;
    uint32_t first = 0;
    uint32_t last = 0;
  };

  static Letter Of(Head head, const absl::Status& status);
  absl::Status status() const { return {head.code, body}; }

  Head head;
  std::string body = {};
  std::vector<kvmcore::Fd> files = {};
};

// Thread-safe, with one reader. A confined process may use it, unless a letter has files.
class CourierLine {
 public:
  explicit CourierLine(kvmcore::Fd socket) : socket_(std::move(socket)) {}

  int fd() const { return socket_.get(); }
  // If the other end is gone, the reader will find that out.
  void Send(const Letter& letter) const;
  // Nothing once it is gone.
  std::optional<Letter> Receive(bool takes_files);

 private:
  const kvmcore::Fd socket_;
  std::string buffer_;
};

}  // namespace vmm
