// The functions that make `kvmcore_options`.
#include "base/file.h"
#include "c/boundary.h"
#include "c/options.h"

namespace kvmcore::c {
namespace {

std::string TextOrNothing(const char* text) { return text != nullptr ? text : ""; }

absl::Status AddOption(kvmcore_options& options, Option option) {
  if (options.list.size() == kMaxOptions) {
    return ResourceExhausted("a call takes at most {} options", kMaxOptions);
  }
  options.list.push_back(std::move(option));
  return absl::OkStatus();
}

}  // namespace

extern "C" {

kvmcore_error* kvmcore_options_new(kvmcore_options** options) {
  return Call(__func__, {options}, nullptr, [&] {
    *options = new kvmcore_options;
    return absl::OkStatus();
  });
}

kvmcore_error* kvmcore_options_add(kvmcore_options* options, const char* name, const char* value) {
  return Call(__func__, {options, name}, nullptr,
              [&] { return AddOption(*options, {.name = name, .value = TextOrNothing(value)}); });
}

kvmcore_error* kvmcore_options_add_fd(kvmcore_options* options, const char* name, int fd,
                                      const char* rest) {
  return Call(__func__, {options, name}, nullptr, [&]() -> absl::Status {
    ASSIGN_OR_RETURN(Fd own, DuplicateOf(fd, "the descriptor for " + Quote(name)));
    const std::string value = PathOfDescriptor(own.get()) + TextOrNothing(rest);
    const auto descriptor = std::make_shared<const Fd>(std::move(own));
    return AddOption(*options, {.name = name, .value = value, .descriptor = descriptor});
  });
}

kvmcore_error* kvmcore_options_add_storage(kvmcore_options* options, const char* name,
                                           const kvmcore_storage* storage, const char* rest) {
  return Call(__func__, {storage}, nullptr, [&] {
    const auto own = std::make_shared<Storage>(*storage);  // First, so that a failure releases it.
    if (options == nullptr || name == nullptr)
      return InvalidArgument("storage needs options and a name");
    if (std::ranges::count(storage->reserved, nullptr) != std::ssize(storage->reserved)) {
      return InvalidArgument("the reserved fields of storage must be null");
    }
    if (storage->read == nullptr) return InvalidArgument("storage needs a function that reads");
    return AddOption(*options, {.name = name, .value = TextOrNothing(rest), .storage = own});
  });
}

void kvmcore_options_cancel(kvmcore_options* options) {
  if (options != nullptr) options->cancel.request_stop();
}

void kvmcore_options_free(kvmcore_options* options) { delete options; }

}  // extern "C"
}  // namespace kvmcore::c
