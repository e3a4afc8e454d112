#include "call.h"

#include <unistd.h>

#include <cstring>

namespace kvmcore::python {

void ThrowIfFailed(kvmcore_error* error) {
  if (error == nullptr) return;
  const std::unique_ptr<kvmcore_error, decltype(&kvmcore_error_free)> owned(error,
                                                                            kvmcore_error_free);
  throw Failure(kvmcore_error_code(error), kvmcore_error_message(error));
}

const char* TextOf(const nanobind::bytes& text) {
  if (std::strlen(text.c_str()) == text.size()) return text.c_str();
  throw Failure(KVMCORE_INVALID_ARGUMENT,
                "a path, an argument or an option has a null character in it");
}

nanobind::bytes TakeBytes(kvmcore_bytes& bytes) {
  const std::unique_ptr<kvmcore_bytes, decltype(&kvmcore_bytes_free)> owned(&bytes,
                                                                            kvmcore_bytes_free);
  return nanobind::bytes(bytes.data, bytes.size);
}

GilReleased::~GilReleased() {
  try {
    PyEval_RestoreThread(thread_);
  } catch (...) {
    while (true) pause();
  }
}

Options::Options() {
  kvmcore_options* made = nullptr;
  ThrowIfFailed(kvmcore_options_new(&made));
  options_.reset(made);
}

void Options::Add(const char* name, const nanobind::bytes& value) {
  ThrowIfFailed(kvmcore_options_add(options_.get(), name, TextOf(value)));
}

void Options::AddDescriptor(const char* name, int fd) {
  ThrowIfFailed(kvmcore_options_add_fd(options_.get(), name, fd, nullptr));
}

}  // namespace kvmcore::python
