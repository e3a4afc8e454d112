#include "account.h"

#include <algorithm>
#include <utility>

#include "sandbox/wire/fields.h"
#include "system.h"

namespace agent {
namespace {

// Both files have the name first, and the id third.
using Record = std::vector<std::string>;
constexpr size_t kId = 2;
constexpr size_t kGroupOfUser = 3;
constexpr size_t kMembers = 3;
constexpr size_t kHome = 5;

std::vector<Record> RecordsIn(const char* file, size_t fields) {
  std::vector<Record> records;
  for (const std::string& line : Split(ReadFile(file), '\n')) {
    Record record = Split(line, ':');
    if (record.size() >= fields) records.push_back(std::move(record));
  }
  return records;
}

// A number needs no record.
uint32_t IdOf(const std::string& text, const std::vector<Record>& records, const char* what) {
  const auto named =
      std::ranges::find(records, text, [](const Record& record) { return record[0]; });
  const std::optional<int64_t> id =
      wire::Fields::ToNumber(named == records.end() ? text : (*named)[kId]);
  if (id && *id >= 0 && std::cmp_less(*id, UINT32_MAX)) return *id;
  throw wire::Error(EINVAL, std::string("the guest has no ") + what + " '" + text + "'");
}

}  // namespace

Account Account::Of(const std::string& text) {
  const std::vector<std::string> parts = Split(text, ':');
  const std::vector<Record> users = RecordsIn("/etc/passwd", kHome + 1);
  const std::vector<Record> groups = RecordsIn("/etc/group", kMembers + 1);
  Account account = {.user = parts[0].empty() ? geteuid() : IdOf(parts[0], users, "user"),
                     .group = getegid()};

  const auto own = std::ranges::find(users, std::to_string(account.user),
                                     [](const Record& record) { return record[kId]; });
  if (own != users.end()) {
    account.group = IdOf((*own)[kGroupOfUser], {}, "group");
    account.home = (*own)[kHome];
  }
  const bool names_a_group = parts.size() > 1 && !parts[1].empty();
  if (names_a_group) account.group = IdOf(parts[1], groups, "group");
  if (names_a_group || own == users.end()) return account;

  for (const Record& group : groups) {
    if (std::ranges::count(Split(group[kMembers], ','), (*own)[0]) == 0) continue;
    account.more_groups.push_back(IdOf(group[kId], {}, "group"));
  }
  return account;
}

}  // namespace agent
