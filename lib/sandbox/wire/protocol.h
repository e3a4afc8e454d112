// What the host and the guest's agent say to each other, as docs/agent-protocol.md describes it.
//
// This folder is compiled into the agent too, which is small because it has neither Abseil nor fmt.
// So errors here are exceptions, and the library turns them into statuses.
#pragma once

#include <cerrno>
#include <cstdint>
#include <cstring>
#include <stdexcept>
#include <string>

namespace kvmcore::wire {

inline constexpr uint32_t kAgentPort = 19267;
// Agents live on in snapshots, so the host must for ever speak each version that it once has.
inline constexpr int64_t kVersion = 1;

inline constexpr size_t kMaxBodySize = size_t{4} << 20;
inline constexpr size_t kDataSize = size_t{128} << 10;  // Of the frames that we send.
// The host sends no more input than this beyond what the command has taken. So the agent can always
// read on, and a signal never waits behind input.
inline constexpr size_t kInputWindow = size_t{1} << 20;

enum class Kind : uint32_t {  // NOLINT(performance-enum-size)
  // A connection begins with one of these requests.
  kSetUp = 1,
  kExecute = 2,
  kCopyIn = 3,
  kCopyOut = 4,
  kSync = 5,
  // The agent takes it or refuses it, and at last says that it is done.
  kAccepted = 16,
  kFailed = 17,
  kDone = 18,
  // From the host, for a command.
  kInput = 32,
  kEndOfInput = 33,
  kSignal = 34,
  kResize = 35,
  kCloseOutput = 36,
  // From the agent, for a command.
  kOutput = 48,
  kErrors = 49,
  kRoom = 50,
  // From the sender of a copy.
  kFile = 64,
  kDirectory = 65,
  kLink = 66,
  kData = 67,
  kEnd = 68,  // Of the file, or else of the directory.
};

class Error : public std::runtime_error {
 public:
  Error(int number, const std::string& message) : std::runtime_error(message), number_(number) {}

  int number() const { return number_; }  // As `errno`.

 private:
  int number_;
};

[[noreturn]] inline void ThrowErrno(const std::string& what_failed) {
  const int number = errno;
  throw Error(number, what_failed + ": " + std::strerror(number));
}

[[noreturn]] inline void ThrowBadMessage() {
  throw Error(EPROTO, "the other end has sent a message that does not belong there");
}

}  // namespace kvmcore::wire
