// Implements `ListedKind` for any `DeviceKind`. Its field of `MachineConfig` is a vector if a
// machine can have several such devices, an optional if it can have one, and a bool if that has no
// options, or has them in a second field.
#pragma once

#include <set>

#include "base/status.h"
#include "machine/device_kinds.h"

namespace kvmcore {

template <typename Config, typename Field>
class KindInField final : public ListedKind {
 public:
  KindInField(const DeviceKind<Config>& kind, Field MachineConfig::* field,
              Config MachineConfig::* options)
      : kind_(kind), field_(field), options_(options) {}

  std::string_view name() const override { return kind_.name(); }
  bool is_repeatable() const override { return kIsVector; }

  absl::Status Complete(MachineConfig& config, Completion& completion) const override {
    Devices devices = Get(config);
    if constexpr (kIsVector) RETURN_IF_ERROR(GiveIds(devices));
    for (size_t i = 0; i < devices.size(); ++i) {
      completion.number = i;
      RETURN_IF_ERROR(kind_.Complete(devices[i], completion));
    }
    Set(config, devices);
    return absl::OkStatus();
  }

  absl::StatusOr<std::shared_ptr<BuiltInDevice>> Open(const DeviceRecord& record) const override {
    ASSIGN_OR_RETURN(const Config device, kind_.Join(record));
    return kind_.Open(device);
  }

  void Declare(const MachineConfig* config, confine::Needs& needs) const override {
    if (config == nullptr) {
      kind_.Declare(nullptr, needs);
      return;
    }
    for (const Config& device : Get(*config)) kind_.Declare(&device, needs);
  }

  std::vector<DeviceRecord> Split(const MachineConfig& config) const override {
    std::vector<DeviceRecord> records;
    for (const Config& device : Get(config)) records.push_back(kind_.Split(device));
    return records;
  }

  absl::Status Join(std::span<const DeviceRecord> records, MachineConfig& config) const override {
    if (!kIsVector && records.size() > 1) return DataLoss("it has two {} devices", name());
    Devices devices;
    for (const DeviceRecord& record : records) {
      ASSIGN_OR_RETURN(devices.emplace_back(), kind_.Join(record));
    }
    Set(config, devices);
    return absl::OkStatus();
  }

  void MakePathsAbsolute(MachineConfig& config) const override {
    Devices devices = Get(config);
    for (Config& device : devices) kind_.MakePathsAbsolute(device);
    Set(config, devices);
  }

  void Inherit(const MachineConfig& saved, MachineConfig& given) const override {
    const Devices before = Get(saved);
    Devices now = Get(given);
    for (size_t i = 0; i < std::min(before.size(), now.size()); ++i)
      kind_.Inherit(before[i], now[i]);
    Set(given, now);
  }

  absl::Status CheckRestore(const MachineConfig& saved, const MachineConfig& given) const override {
    const Devices before = Get(saved);
    const Devices now = Get(given);
    if (before.size() != now.size()) {
      return InvalidArgument("the snapshot has other devices: {} of the kind {}, and not {}",
                             before.size(), name(), now.size());
    }
    for (size_t i = 0; i < now.size(); ++i) RETURN_IF_ERROR(kind_.CheckRestore(before[i], now[i]));
    return absl::OkStatus();
  }

  absl::Status Rebind(const MachineConfig& from_flags, MachineConfig& saved) const override {
    const Devices given = Get(from_flags);
    Devices devices = Get(saved);
    if (given.size() > devices.size()) {
      return InvalidArgument("{} can only replace what the snapshot has", flag().name);
    }
    for (size_t i = 0; i < given.size(); ++i) RETURN_IF_ERROR(kind_.Rebind(given[i], devices[i]));
    Set(saved, devices);
    return absl::OkStatus();
  }

  DeviceFlag flag() const override { return kind_.flag(); }

  absl::Status ParseFlag(const std::string& value, MachineConfig& config) const override {
    Devices devices = Get(config);
    ASSIGN_OR_RETURN(devices.emplace_back(), kind_.ParseFlag(value));
    Set(config, devices);
    return absl::OkStatus();
  }

 private:
  using Devices = std::vector<Config>;
  static constexpr bool kIsVector = std::is_same_v<Field, Devices>;
  static constexpr bool kIsBool = std::is_same_v<Field, bool>;

  Devices Get(const MachineConfig& config) const {
    const Field& field = config.*field_;
    if constexpr (kIsVector) {
      return field;
    } else if constexpr (kIsBool) {
      return Devices(field ? 1 : 0, options_ != nullptr ? config.*options_ : Config());
    } else {
      return field ? Devices{*field} : Devices();
    }
  }

  void Set(MachineConfig& config, const Devices& devices) const {
    Field& field = config.*field_;
    if constexpr (kIsVector) {
      field = devices;
    } else if constexpr (kIsBool) {
      field = !devices.empty();
      if (field && options_ != nullptr) config.*options_ = devices.back();
    } else {
      field = devices.empty() ? Field() : devices.back();
    }
  }

  // A device with no id is named after its place, or after the next number that is free.
  absl::Status GiveIds(Devices& devices) const {
    std::set<std::string> taken;
    for (const Config& device : devices) {
      if (device.id.empty() || taken.insert(device.id).second) continue;
      return InvalidArgument("two {} devices have the id {}", name(), Quote(device.id));
    }
    for (size_t place = 0; place < devices.size(); ++place) {
      for (size_t number = place; devices[place].id.empty(); ++number) {
        const std::string id = fmt::format("{}{}", name(), number);
        if (taken.insert(id).second) devices[place].id = id;
      }
    }
    return absl::OkStatus();
  }

  const DeviceKind<Config>& kind_;
  Field MachineConfig::* const field_;
  Config MachineConfig::* const options_;
};

template <typename Config, typename Field>
std::unique_ptr<const ListedKind> List(const DeviceKind<Config>& kind, Field MachineConfig::* field,
                                       Config MachineConfig::* options = nullptr) {
  return std::make_unique<KindInField<Config, Field>>(kind, field, options);
}

}  // namespace kvmcore
