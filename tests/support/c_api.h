// The C API with owners for its handles, and with its errors as statuses.
#pragma once

#include <poll.h>

#include <cstring>
#include <memory>

#include "base/mutex.h"
#include "kvmcore.h"
#include "support/files.h"
#include "support/pipe.h"
#include "support/testing.h"

namespace kvmcore {

// The status has the C API's own number as its code.
inline absl::Status Took(kvmcore_error* error) {
  if (error == nullptr) return absl::OkStatus();
  absl::Status status(static_cast<Code>(kvmcore_error_code(error)), kvmcore_error_message(error));
  kvmcore_error_free(error);
  return status;
}

inline auto FailsInC(kvmcore_code code, const std::string& fact = "") {
  return FailsAs(static_cast<Code>(code), fact);
}

inline std::string TakeText(kvmcore_bytes& bytes) {
  std::string text = bytes.data;
  kvmcore_bytes_free(&bytes);
  return text;
}

// Bytes in memory, for `kvmcore_storage`. It outlives the machines that have it.
class MemoryStorage {
 public:
  explicit MemoryStorage(std::string bytes) : bytes_(std::move(bytes)) {}

  kvmcore_storage Lend(bool writable) {
    ++loans;
    return {.context = this,
            .size = bytes().size(),
            .read = Read,
            .write = writable ? Write : nullptr,
            .flush = Flush,
            .release = [](void* self) { --Of(self).loans; },
            .reserved = {}};
  }

  std::string bytes() {
    const MutexLock lock(mutex_);
    return bytes_;
  }

  std::atomic<int> loans = 0;
  std::atomic<int> flushes = 0;
  std::atomic<int> error = 0;  // For every read and write.

 private:
  static MemoryStorage& Of(void* self) { return *static_cast<MemoryStorage*>(self); }

  static int Read(void* context, uint64_t offset, void* bytes, size_t size) {
    MemoryStorage& self = Of(context);
    const MutexLock lock(self.mutex_);
    if (offset + size > self.bytes_.size()) return ERANGE;
    std::memcpy(bytes, &self.bytes_[offset], size);
    return self.error;
  }
  static int Write(void* context, uint64_t offset, const void* bytes, size_t size) {
    MemoryStorage& self = Of(context);
    const MutexLock lock(self.mutex_);
    if (offset + size > self.bytes_.size()) return ERANGE;
    if (self.error == 0) std::memcpy(&self.bytes_[offset], bytes, size);
    return self.error;
  }
  static int Flush(void* context) {
    ++Of(context).flushes;
    return 0;
  }

  Mutex mutex_;
  std::string bytes_ ABSL_GUARDED_BY(mutex_);
};

class COptions {
 public:
  COptions(std::initializer_list<std::pair<std::string, std::string>> values = {}) {
    Must(Took(kvmcore_options_new(&options_)));
    for (const auto& [name, value] : values) Add(name, value);
  }
  COptions(const COptions&) = delete;
  COptions& operator=(const COptions&) = delete;
  ~COptions() { kvmcore_options_free(options_); }

  COptions& Add(const std::string& name, const std::string& value) {
    Must(Took(kvmcore_options_add(options_, name.c_str(), value.c_str())));
    return *this;
  }
  COptions& AddFd(const char* name, const Fd& fd, const char* rest = nullptr) {
    Must(Took(kvmcore_options_add_fd(options_, name, fd.get(), rest)));
    return *this;
  }
  COptions& AddStorage(const char* name, const kvmcore_storage& storage,
                       const char* rest = nullptr) {
    Must(Took(kvmcore_options_add_storage(options_, name, &storage, rest)));
    return *this;
  }

  kvmcore_options* get() const { return options_; }

 private:
  kvmcore_options* options_ = nullptr;
};

// A machine in this process, whose console is ours.
class CMachine {
 public:
  using Maker = std::function<kvmcore_error*(const kvmcore_options*, kvmcore_machine**)>;

  absl::Status Make(COptions& options, const Maker& make = kvmcore_machine_create) {
    options.AddFd("console", console_.writer).Add("cache-size", "0");
    kvmcore_machine* made = nullptr;
    absl::Status status = Took(make(options.get(), &made));
    machine_.reset(made);
    return status;
  }
  absl::Status Make(COptions&& options, const Maker& make = kvmcore_machine_create) {
    return Make(options, make);
  }

  static Maker Restoring(const std::string& snapshot) {
    return [snapshot](const kvmcore_options* options, kvmcore_machine** machine) {
      return kvmcore_machine_restore(snapshot.c_str(), options, machine);
    };
  }
  Maker Forking() const { return std::bind_front(kvmcore_machine_fork, get(), 1); }

  kvmcore_machine* get() const { return machine_.get(); }
  void Free() { machine_.reset(); }

  absl::Status Save(const std::string& directory, const COptions& options = {}) const {
    return Took(kvmcore_machine_save(get(), directory.c_str(), options.get()));
  }

  absl::StatusOr<kvmcore_end> Wait(const COptions& options = {}) const {
    kvmcore_end end = KVMCORE_END_STOPPED;
    absl::Status status = Took(kvmcore_machine_wait(get(), options.get(), &end));
    if (!status.ok()) return status;
    return end;
  }

  void Type(std::string_view text) const {
    size_t taken = 0;
    Must(Took(kvmcore_machine_send_input(get(), text.data(), text.size(), &taken)));
    if (taken != text.size()) throw std::runtime_error("the console is full");
  }

  // Without its end.
  std::string ReadLine() const {
    std::string line;
    pollfd ready = {.fd = console_.reader.get(), .events = POLLIN, .revents = 0};
    for (char next = 0; poll(&ready, 1, 60'000) == 1 && read(ready.fd, &next, 1) == 1;) {
      if (next == '\n') return line;
      line += next;
    }
    throw std::runtime_error("the guest has fallen silent after: " + line);
  }

 private:
  const PipeEnds console_;
  std::unique_ptr<kvmcore_machine, decltype(&kvmcore_machine_free)> machine_ = {
      nullptr, kvmcore_machine_free};
};

}  // namespace kvmcore
