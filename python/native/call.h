// Calling the C API from Python: its errors, its options and its bytes.
#pragma once

#include <nanobind/nanobind.h>

#include <memory>
#include <string>

#include "kvmcore.h"

namespace kvmcore::python {

// It needs no GIL, and becomes a Python exception once that is held again.
struct Failure : std::exception {
  Failure(kvmcore_code its_code, std::string its_message)
      : code(its_code), message(std::move(its_message)) {}

  kvmcore_code code;
  std::string message;
};

void ThrowIfFailed(kvmcore_error* error);
// A C string would end early at a zero in it.
const char* TextOf(const nanobind::bytes& text);
// It frees `bytes`.
nanobind::bytes TakeBytes(kvmcore_bytes& bytes);

// Releases the GIL for a scope. A thread that wants it back while Python is exiting sleeps for
// good, where Python would unwind it through frames that cannot take that.
class GilReleased {
 public:
  GilReleased() : thread_(PyEval_SaveThread()) {}
  GilReleased(const GilReleased&) = delete;
  GilReleased& operator=(const GilReleased&) = delete;
  ~GilReleased();

 private:
  PyThreadState* thread_;
};

// `work` returns an error of the C API's.
template <typename Work>
void WithoutTheGil(const Work& work) {
  const GilReleased released;
  ThrowIfFailed(work());
}

class Options {
 public:
  Options();

  void Add(const char* name, const nanobind::bytes& value);
  void AddDescriptor(const char* name, int fd);
  void Cancel() const { kvmcore_options_cancel(options_.get()); }

  const kvmcore_options* get() const { return options_.get(); }

 private:
  std::unique_ptr<kvmcore_options, decltype(&kvmcore_options_free)> options_ = {
      nullptr, kvmcore_options_free};
};

}  // namespace kvmcore::python
