// The table of routes, which both requests and the configuration file go through.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <variant>

#include "control/instance.h"

namespace kvmcore::control {

enum class When : uint8_t { kAlways, kBeforeStart, kAfterStart };

struct Answer {
  std::string body = {};
  std::vector<Fd> descriptors = {};
};

struct Route {
  using Handler = absl::StatusOr<Answer> (*)(Instance&, Fields& body);
  // For a route that takes a descriptor with its request, and has no section.
  using Taker = absl::StatusOr<Answer> (*)(Instance&, Fields& body, Fd descriptor);

  // For one whose body is the client's own JSON.
  using Keeper = absl::Status (*)(Instance&, const std::string& body);

  // A path may end in `{key}`. That stands for an id, which the body repeats under the same key.
  std::string_view fixed_part() const { return path.substr(0, path.find('{')); }
  std::string id_key() const {
    if (!path.ends_with('}')) return "";
    const std::string_view in_braces = path.substr(path.find('{'));
    return std::string(in_braces.substr(1, in_braces.size() - 2));
  }

  std::string_view method;
  std::string_view path;
  When when;
  std::variant<Handler, Taker, Keeper> handler;
  // The section of the configuration file that holds such a body, or with an id a list of them.
  const char* section = nullptr;
};

inline constexpr std::string_view kCpuConfigPath = "/cpu-config";
inline constexpr std::string_view kStopPath = "/kvmcore/stop";
inline constexpr std::string_view kSnapshotPath = "/kvmcore/snapshot";
inline constexpr std::string_view kForkPath = "/kvmcore/fork";
inline constexpr std::string_view kAgentPath = "/kvmcore/agent";
inline constexpr std::string_view kMigrationPath = "/kvmcore/migration";

// The file's sections are applied in this order.
std::span<const Route> Routes();

absl::Status CheckTime(const Instance& instance, When when);

}  // namespace kvmcore::control
