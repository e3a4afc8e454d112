// Short ways to say what the agent often does. Each throws a `wire::Error`, unless it says not.
#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include <string>
#include <vector>

#include "kvmcore/base/fd.h"
#include "sandbox/wire/protocol.h"

namespace agent {

namespace wire = kvmcore::wire;
using kvmcore::Fd;

// For a system call that fails with a negative result.
template <typename Result>
Result Check(Result result, const std::string& what_failed) {
  if (result < 0) wire::ThrowErrno(what_failed);
  return result;
}

// Empty if it cannot be read.
inline std::string ReadAll(int fd) {
  std::string text;
  for (ssize_t count = 1; count > 0;) {
    constexpr size_t kPiece = 4096;
    const size_t done = text.size();
    text.resize(done + kPiece);
    count = pread(fd, &text[done], kPiece, static_cast<off_t>(done));
    text.resize(done + std::max<ssize_t>(count, 0));
  }
  return text;
}

inline std::string ReadFile(const std::string& path) {
  return ReadAll(Fd(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC)).get());
}

// It takes the place of a link too, which in an image often points to nothing.
inline void ReplaceFile(const std::string& path, const std::string& text) {
  unlink(path.c_str());
  const Fd file(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644));
  Check(file ? write(file.get(), text.data(), text.size()) : -1, "cannot write " + path);
}

// With its parents. Whoever uses it will say if that failed.
inline void MakeDirectory(const std::string& path) {
  for (size_t end = 0; end != std::string::npos;) {
    end = path.find('/', end + 1);
    mkdir(path.substr(0, end).c_str(), 0755);
  }
}

inline std::vector<std::string> Split(const std::string& text, char separator) {
  std::vector<std::string> parts(1);
  for (const char c : text) {
    if (c == separator) {
      parts.emplace_back();
    } else {
      parts.back() += c;
    }
  }
  return parts;
}

}  // namespace agent
