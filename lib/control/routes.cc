#include "control/routes.h"

#include "base/file.h"
#include "control/route.h"

namespace kvmcore::control {
namespace {

std::string_view PathOf(const ControlRequest& request) {
  std::string_view path = request.path;
  if (path.size() > 1 && path.ends_with('/')) path.remove_suffix(1);
  return path;
}

absl::StatusOr<const Route*> FindRoute(const ControlRequest& request) {
  const std::string_view path = PathOf(request);
  for (const Route& route : Routes()) {
    if (request.method != route.method) continue;
    const bool has_id = !route.id_key().empty();
    if (has_id ? path.starts_with(route.fixed_part()) : path == route.path) return &route;
  }
  const std::string asked = fmt::format("{} {}", request.method, path);
  return NotFound("kvmcore does not support {}", Quote(asked.substr(0, 128)));
}

absl::Status CheckId(const Route& route, const ControlRequest& request, Fields& body) {
  const std::string key = route.id_key();
  if (key.empty()) return absl::OkStatus();
  const std::string_view id_in_path = PathOf(request).substr(route.fixed_part().size());
  if (body.Text(key.c_str()) == id_in_path) return absl::OkStatus();
  return InvalidArgument("{}: this must repeat the id in the path", key);
}

// Firecracker takes the path of a CPU template in the place of the template.
std::optional<Fields> ObjectOrItsFile(Fields& file, const char* key) {
  if (!file.HasText(key)) return file.Object(key);
  const absl::StatusOr<std::string> text =
      ReadWholeFile("CPU template", file.Path(key).value_or(""), 1_MiB);
  absl::StatusOr<Fields> object = text.ok() ? Fields::Parse(*text) : text.status();
  if (object.ok()) return *std::move(object);
  file.Fail(key, std::string(object.status().message()));
  return std::nullopt;
}

// The bodies that the configuration file has for one route.
std::vector<Fields> BodiesFor(const Route& route, Fields& file) {
  if (route.section == nullptr) return {};
  const std::string key = route.id_key();
  if (key.empty()) {
    const std::optional<Fields> body = route.path == kCpuConfigPath
                                           ? ObjectOrItsFile(file, route.section)
                                           : file.Object(route.section);
    return body ? std::vector{*body} : std::vector<Fields>();
  }

  std::vector<Fields> bodies = file.Objects(route.section);
  std::set<std::optional<std::string>> ids;
  for (Fields& body : bodies) {
    const bool is_new = ids.insert(body.Text(key.c_str())).second;
    if (!is_new) body.Fail(key, "an earlier entry has this id");
  }
  return bodies;
}

}  // namespace

bool IsUrgent(const ControlRequest& request) {
  const bool is_of_long_work =
      PathOf(request) == kSnapshotPath || PathOf(request) == kMigrationPath;
  const bool cancels = request.method == "DELETE" && is_of_long_work;
  return cancels || PathOf(request) == kStopPath || PathOf(request) == kAgentPath;
}

absl::StatusOr<Answer> Dispatch(Instance& instance, const ControlRequest& request) {
  ASSIGN_OR_RETURN(const Route* route, FindRoute(request));
  RETURN_IF_ERROR(CheckTime(instance, route->when));
  if (request.method == "GET" && !request.body.empty()) return InvalidArgument("a GET has no body");

  if (const auto* keeper = std::get_if<Route::Keeper>(&route->handler)) {
    RETURN_IF_ERROR((*keeper)(instance, request.body));
    return Answer();
  }

  ASSIGN_OR_RETURN(Fields body, Fields::Parse(request.body.empty() ? "{}" : request.body));
  RETURN_IF_ERROR(CheckId(*route, request, body));
  if (const auto* handler = std::get_if<Route::Handler>(&route->handler)) {
    return (*handler)(instance, body);
  }
  if (!request.descriptor) {
    return InvalidArgument("send a connected socket with this request, as SCM_RIGHTS");
  }
  return std::get<Route::Taker>(route->handler)(instance, body, std::move(*request.descriptor));
}

absl::Status ApplyConfigFile(Instance& instance, const std::string& text) {
  RETURN_IF_ERROR(CheckTime(instance, When::kBeforeStart));
  ASSIGN_OR_RETURN(Fields file, Fields::Parse(text));
  file.Require({"boot-source"});

  // All the sections are found first, so that a misspelt one is refused before any has an effect.
  std::vector<std::pair<Route::Handler, Fields>> requests;
  for (const Route& route : Routes()) {
    for (const Fields& body : BodiesFor(route, file)) {
      requests.emplace_back(std::get<Route::Handler>(route.handler), body);
    }
  }
  RETURN_IF_ERROR(file.Finish());

  for (auto& [handler, body] : requests) RETURN_IF_ERROR(handler(instance, body).status());
  return absl::OkStatus();
}

std::vector<std::string> ListRoutes() {
  std::vector<std::string> routes;
  for (const Route& route : Routes()) {
    routes.push_back(fmt::format("{} {}", route.method, route.path));
  }
  return routes;
}

}  // namespace kvmcore::control
