#include "c/boundary.h"

#include <cstring>

#include "c/options.h"

struct kvmcore_error {  // NOLINT(readability-identifier-naming)
  kvmcore_code code;
  std::string message;
};

namespace kvmcore::c {
namespace {

// For when not even an error can be allocated. Its message is short enough to need no memory.
kvmcore_error* OutOfMemory() {
  static kvmcore_error error = {.code = KVMCORE_EXHAUSTED, .message = "out of memory"};
  return &error;
}

kvmcore_code CodeOf(const absl::Status& error) {
  using enum absl::StatusCode;
  switch (error.code()) {
    case kCancelled:
      return KVMCORE_CANCELLED;
    case kInvalidArgument:
    case kOutOfRange:
      return KVMCORE_INVALID_ARGUMENT;
    case kDeadlineExceeded:
      return KVMCORE_TIMED_OUT;
    case kNotFound:
      return KVMCORE_NOT_FOUND;
    case kPermissionDenied:
      return KVMCORE_PERMISSION_DENIED;
    case kResourceExhausted:
      return KVMCORE_EXHAUSTED;
    case kDataLoss:
      return KVMCORE_DAMAGED;
    case kAborted:
      return KVMCORE_STOPPED;
    default:
      return KVMCORE_FAILED;
  }
}

absl::Status WithoutExceptions(absl::FunctionRef<absl::Status()> work) try {
  return work();
} catch (const std::bad_alloc&) {
  throw;
} catch (const std::exception& error) {
  return absl::InternalError(error.what());
}

}  // namespace

kvmcore_error* Call(const char* function, std::initializer_list<Needed> needed,
                    const kvmcore_options* options, absl::FunctionRef<absl::Status()> work) noexcept
    try {
  const bool lacks_one = std::ranges::any_of(needed, &Needed::is_null);
  const absl::Status status = lacks_one ? InvalidArgument("{} was given a null pointer", function)
                                        : WithoutExceptions(work);
  if (status.ok()) return nullptr;

  if (options != nullptr && options->cancel.stop_requested()) {
    return new kvmcore_error{.code = KVMCORE_CANCELLED, .message = "the call was cancelled"};
  }
  return new kvmcore_error{.code = CodeOf(status), .message = std::string(status.message())};
} catch (...) {
  return OutOfMemory();
}

kvmcore_error* WithCode(kvmcore_error* error, kvmcore_code code) {
  if (error != nullptr && error != OutOfMemory()) error->code = code;
  return error;
}

kvmcore_bytes BytesOf(std::string_view text) {
  char* data = new char[text.size() + 1];
  data[text.copy(data, text.size())] = '\0';
  return {.data = data, .size = text.size()};
}

absl::StatusOr<std::string_view> ViewOf(const void* bytes, size_t size) {
  if (size == 0) return std::string_view();
  if (bytes == nullptr) return InvalidArgument("{} bytes were given at a null pointer", size);
  return std::string_view(static_cast<const char*>(bytes), size);
}

}  // namespace kvmcore::c

const char* kvmcore_version() { return KVMCORE_VERSION; }

kvmcore_code kvmcore_error_code(const kvmcore_error* error) { return error->code; }

const char* kvmcore_error_message(const kvmcore_error* error) { return error->message.c_str(); }

void kvmcore_error_free(kvmcore_error* error) {
  if (error != kvmcore::c::OutOfMemory()) delete error;
}

void kvmcore_bytes_free(kvmcore_bytes* bytes) {
  if (bytes == nullptr) return;
  delete[] bytes->data;
  *bytes = {};
}
