#include "session.h"

#include <tuple>

#include "account.h"
#include "command.h"
#include "sandbox/wire/failure.h"
#include "sandbox/wire/tree.h"
#include "set_up.h"
#include "system.h"

namespace agent {
namespace {

using wire::Fields;
using wire::Kind;

void KeepDefaults(const Fields& request, const Shared& shared) {
  Fields defaults;
  for (const char* key : {"variable", "user"}) defaults.AddEach(key, request.All(key));
  for (const std::string& given : request.All("directory")) {
    defaults.Add("directory", given.starts_with('/') ? given : "/" + given);
  }
  const std::string& bytes = defaults.bytes();
  Check(write(shared.defaults.get(), bytes.data(), bytes.size()), "cannot keep the defaults");
  for (const std::string& directory : defaults.All("directory")) MakeDirectory(directory);
}

void CopyIn(wire::Line& line, const Fields& request) {
  const Account account = Account::Of(request.Text("user"));
  ReceiveTree(line, {.path = request.Text("path"),
                     .top_name = request.Text("name"),
                     .owner = account.user,
                     .group = account.group,
                     .file_mode = request.Number("mode")});
}

void Serve(wire::Line& line, const Shared& shared) {
  const wire::Frame first = line.Receive();
  const Fields own = first.fields();
  if (own.Number("version") != wire::kVersion) {
    throw wire::Error(EPROTO,
                      "the guest's agent speaks only version " + std::to_string(wire::kVersion));
  }
  const Fields defaults(ReadAll(shared.defaults.get()));
  const Fields request(defaults.bytes() + own.bytes());
  std::ignore = chdir(defaults.Text("directory").c_str());  // Relative paths count from there.
  if (first.kind == Kind::kExecute) {
    RunCommand(line, request);
    return;
  }

  line.Send(Kind::kAccepted, Fields().Add("version", wire::kVersion));
  if (first.kind == Kind::kSetUp) {
    if (shared.is_init) SetUp(own);
    KeepDefaults(own, shared);
  } else if (first.kind == Kind::kCopyIn) {
    CopyIn(line, request);
  } else if (first.kind == Kind::kCopyOut) {
    SendTree(line, request.Text("path"));
  } else if (first.kind == Kind::kSync) {
    sync();
  } else {
    throw wire::Error(ENOSYS, "the guest's agent is too old for that");
  }
  line.Send(Kind::kDone);
}

}  // namespace

void ServeConnection(Fd connection, const Shared& shared) try {
  wire::Line line(std::move(connection));
  try {
    Serve(line, shared);
  } catch (const wire::Error& error) {
    line.Send(Kind::kFailed, FieldsOf(error));
  }
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the host has gone.
}

}  // namespace agent
