// How an error crosses from one end to the other.
#pragma once

#include <algorithm>

#include "sandbox/wire/line.h"

namespace kvmcore::wire {

inline Fields FieldsOf(const Error& error) {
  return Fields().Add("number", error.number()).Add("message", error.what());
}

// Returns the frame, unless it tells of a failure. That one's text is made harmless to print.
inline Frame ThrowIfFailed(const Frame& frame) {
  constexpr size_t kLongestMessage = 1000;
  if (frame.kind != Kind::kFailed) return frame;
  const Fields fields = frame.fields();
  std::string message = fields.Text("message").substr(0, kLongestMessage);
  std::ranges::replace_if(message, [](unsigned char c) { return c < ' ' || c > '~'; }, '?');
  throw Error(static_cast<int>(fields.Number("number").value_or(EIO)), message);
}

inline Fields Expect(Line& line, Kind kind) {
  const Frame frame = ThrowIfFailed(line.Receive());
  if (frame.kind != kind) ThrowBadMessage();
  return frame.fields();
}

}  // namespace kvmcore::wire
