// An embedder's object store: a map, with a clock of its own and a hook before each call.
#pragma once

#include <functional>
#include <map>
#include <mutex>

#include "kvmcore/store/object_store.h"
#include "support/must.h"

namespace kvmcore {

class MemoryStore final : public ObjectStore {
 public:
  // A call is given as its verb, a space and its key. An error takes the call's place.
  using Hook = std::function<absl::Status(const std::string& call, const std::stop_token& stop)>;

  // Another client of the same objects.
  std::shared_ptr<MemoryStore> With(Hook hook) const {
    auto other = std::make_shared<MemoryStore>(*this);
    other->hook_ = std::move(hook);
    return other;
  }

  void LetTimePass(std::chrono::minutes time) {
    const std::scoped_lock lock(all_->mutex);
    all_->now += time;
  }
  std::vector<std::string> Keys(const std::string& folder) {
    std::vector<std::string> keys;
    for (const ObjectInfo& object : Must(List(folder, {}))) keys.push_back(object.key);
    return keys;
  }

  std::string location() const override { return "the map"; }

  absl::StatusOr<std::string> Get(const std::string& key, uint64_t offset, uint64_t size,
                                  const std::stop_token& stop) override {
    if (absl::Status hooked = hook_("get " + key, stop); !hooked.ok()) return hooked;
    const std::scoped_lock lock(all_->mutex);
    if (!all_->objects.contains(key)) return absl::NotFoundError("there is no " + key);
    const std::string& bytes = all_->objects.at(key).bytes;
    return bytes.substr(std::min(offset, bytes.size()), size);
  }

  absl::Status Put(const std::string& key, std::string_view bytes,
                   const std::stop_token& stop) override {
    if (absl::Status hooked = hook_("put " + key, stop); !hooked.ok()) return hooked;
    const std::scoped_lock lock(all_->mutex);
    all_->objects[key] = {.bytes = std::string(bytes), .modified = all_->now};
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<ObjectInfo>> List(const std::string& folder,
                                               const std::stop_token& stop) override {
    if (absl::Status hooked = hook_("list " + folder, stop); !hooked.ok()) return hooked;
    const std::scoped_lock lock(all_->mutex);
    std::vector<ObjectInfo> found;
    for (const auto& [key, object] : all_->objects) {
      if (key.starts_with(folder)) found.push_back({.key = key, .modified = object.modified});
    }
    return found;
  }

  absl::Status Delete(const std::string& key, const std::stop_token& stop) override {
    if (absl::Status hooked = hook_("delete " + key, stop); !hooked.ok()) return hooked;
    const std::scoped_lock lock(all_->mutex);
    all_->objects.erase(key);
    return absl::OkStatus();
  }

 private:
  struct Object {
    std::string bytes;
    std::chrono::system_clock::time_point modified;
  };
  struct Objects {
    std::mutex mutex;
    std::map<std::string, Object> objects;
    std::chrono::system_clock::time_point now;
  };

  std::shared_ptr<Objects> all_ = std::make_shared<Objects>();
  Hook hook_ = [](const auto&, const auto&) { return absl::OkStatus(); };
};

}  // namespace kvmcore
