// Notices readers that go through a layer in order, and says how far to fetch ahead of each. That
// is as far as it has come, so at most half of what is fetched for one is wasted.
// Thread-compatible.
#pragma once

#include <algorithm>
#include <deque>

#include "store/manifest.h"

namespace kvmcore::store {

class Streams {
 public:
  struct Indexes {
    size_t first = 0;
    size_t end = 0;
  };

  // For each chunk that someone has to wait for. `is_a_surprise` if it had not even been asked for.
  // Returns the layer's chunks that should now be asked for too.
  Indexes NoteWait(ChunkRef ref, bool is_a_surprise) {
    const size_t next = ref.index + 1;
    const auto stream = std::ranges::find_if(streams_, [&](const Stream& known) {
      return known.layer == ref.layer && known.start <= ref.index &&
             ref.index <= known.end + kSlack;
    });
    if (stream != streams_.end()) {
      const size_t first = std::max(stream->end, next);
      stream->end = std::max(first, next + std::min(ref.index - stream->start, kMaxAhead));
      return {.first = first, .end = stream->end};
    }
    if (!is_a_surprise) return {};
    if (streams_.size() == kMaxStreams) streams_.pop_back();
    streams_.push_front({.layer = ref.layer, .start = ref.index, .end = next + kFirstAhead});
    return {.first = next, .end = next + kFirstAhead};
  }

 private:
  static constexpr size_t kFirstAhead = 7;
  static constexpr size_t kMaxAhead = 1024;
  // Threads that share a sweep take a window each.
  static constexpr size_t kSlack = snapshot::kWindowChunks;
  static constexpr size_t kMaxStreams = 8;

  struct Stream {
    uint32_t layer;
    size_t start;
    size_t end;  // Of what has been asked for.
  };

  std::deque<Stream> streams_;  // The newest first.
};

}  // namespace kvmcore::store
