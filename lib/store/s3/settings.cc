#include "store/s3/settings.h"

#include <fstream>
#include <map>

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include "base/status.h"
#include "kvmcore/base/units.h"

namespace kvmcore::store {
namespace {

using Profile = std::map<std::string, std::string>;

constexpr uint64_t kMaxSettingsFile = 4_MiB;

std::string Variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? std::string(absl::StripAsciiWhitespace(value)) : "";
}

std::string FirstGiven(std::initializer_list<std::string> choices) {
  const auto* given = std::ranges::find_if_not(choices, &std::string::empty);
  return given != choices.end() ? *given : "";
}

// A file that is not there counts as empty.
absl::StatusOr<std::string> ReadSettingsFile(const char* variable, const char* usual_name) {
  std::string path = FirstGiven({Variable(variable), std::string("~/.aws/") + usual_name});
  if (path.starts_with("~/")) path.replace(0, 1, Variable("HOME"));
  std::ifstream file(path);
  if (!file && (errno == ENOENT || errno == ENOTDIR)) return "";
  // A process that has changed its user may still have the former one's home.
  const bool can_do_without = Variable(variable).empty() && !Variable("AWS_ACCESS_KEY_ID").empty();
  if (!file && errno == EACCES && can_do_without) return "";
  if (!file) return ErrnoError("cannot open {}", Quote(path));

  std::string text;
  for (char c = 0; file.get(c); text += c) {
    if (text.size() == kMaxSettingsFile) {
      return OutOfRange("{} is over {}", Quote(path), FormatSize(kMaxSettingsFile));
    }
    if (c == '\0') return InvalidArgument("{} is not text in UTF-8; save it as that", Quote(path));
  }
  return std::string(absl::StripPrefix(text, "\xef\xbb\xbf"));
}

// A key with no value, such as "s3 =", begins a block of lines that are indented further. Those
// belong to one service, and are passed over.
bool AddSection(const std::string& text, const std::string& section, Profile& profile) {
  bool was_found = false;
  bool is_inside = false;
  size_t block_indent = SIZE_MAX;
  for (const absl::string_view whole_line : absl::StrSplit(text, absl::ByAnyChar("\r\n"))) {
    const absl::string_view line = absl::StripAsciiWhitespace(whole_line);
    const size_t indent = whole_line.find_first_not_of(" \t");
    if (line.empty() || line[0] == '#' || line[0] == ';') continue;
    if (line[0] == '[') {
      is_inside = absl::StripAsciiWhitespace(line.substr(1, line.find(']') - 1)) == section;
      was_found |= is_inside;
      block_indent = SIZE_MAX;
      continue;
    }
    if (!is_inside || indent > block_indent) continue;

    const std::pair<absl::string_view, absl::string_view> sides =
        absl::StrSplit(line, absl::MaxSplits(absl::ByAnyChar("=:"), 1));
    const std::string value(absl::StripAsciiWhitespace(sides.second));
    block_indent = value.empty() ? indent : SIZE_MAX;
    profile[absl::AsciiStrToLower(absl::StripAsciiWhitespace(sides.first))] = value;
  }
  return was_found;
}

absl::StatusOr<Profile> ReadProfile() {
  const std::string name =
      FirstGiven({Variable("AWS_PROFILE"), Variable("AWS_DEFAULT_PROFILE"), "default"});
  ASSIGN_OR_RETURN(const std::string config, ReadSettingsFile("AWS_CONFIG_FILE", "config"));
  ASSIGN_OR_RETURN(const std::string credentials,
                   ReadSettingsFile("AWS_SHARED_CREDENTIALS_FILE", "credentials"));
  Profile profile;
  bool exists = false;
  for (const char* quote : {"", "'", "\""}) {
    exists |= AddSection(config, fmt::format("profile {1}{0}{1}", name, quote), profile);
  }
  if (name == "default") AddSection(config, name, profile);
  exists |= AddSection(credentials, name, profile);
  if (exists || name == "default") return profile;
  return InvalidArgument("neither of AWS's files has the profile {}", Quote(name));
}

// They come whole from one place, and are never mixed.
absl::Status FindCredentials(Profile& profile, S3Options& options) {
  const auto has_some = [&] {
    return !options.access_key_id.empty() || !options.secret_access_key.empty();
  };
  if (!has_some()) {
    options.access_key_id = Variable("AWS_ACCESS_KEY_ID");
    options.secret_access_key = Variable("AWS_SECRET_ACCESS_KEY");
    options.session_token = Variable("AWS_SESSION_TOKEN");
  }
  if (!has_some()) {
    for (const char* way : {"role_arn", "sso_session", "sso_start_url", "credential_process"}) {
      if (!profile.contains(way)) continue;
      return FailedPrecondition(
          "the AWS profile uses {}, and we take only keys; aws configure export-credentials prints "
          "them",
          way);
    }
    options.access_key_id = profile["aws_access_key_id"];
    options.secret_access_key = profile["aws_secret_access_key"];
    options.session_token = profile["aws_session_token"];
  }
  if (options.access_key_id.empty() == options.secret_access_key.empty()) return absl::OkStatus();
  return InvalidArgument("S3 needs both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or neither");
}

// They go into headers and URLs.
absl::Status CheckPrintable(const S3Options& options) {
  const auto is_one_word = [](const std::string& text) {
    return std::ranges::all_of(text, absl::ascii_isgraph);
  };
  const auto suits_a_host_name = [](char c) {
    return absl::ascii_isalnum(c) || c == '-' || c == '_';
  };
  if (!std::ranges::all_of(options.region, suits_a_host_name)) {
    return InvalidArgument("{} cannot be an S3 region", Quote(options.region));
  }
  if (is_one_word(options.endpoint + options.access_key_id + options.session_token)) {
    return absl::OkStatus();
  }
  return InvalidArgument("S3's endpoint, key id and session token must be ASCII with no spaces");
}

}  // namespace

absl::StatusOr<S3Options> CompleteS3Options(S3Options options) {
  ASSIGN_OR_RETURN(Profile profile, ReadProfile());
  options.endpoint = FirstGiven({options.endpoint, Variable("AWS_ENDPOINT_URL_S3"),
                                 Variable("AWS_ENDPOINT_URL"), profile["endpoint_url"]});
  options.region = FirstGiven({options.region, Variable("AWS_REGION"),
                               Variable("AWS_DEFAULT_REGION"), profile["region"], "us-east-1"});
  // Taking no notice would send the snapshot to Amazon.
  if (options.endpoint.empty() && profile.contains("services")) {
    return FailedPrecondition("we do not read an AWS profile's services; set AWS_ENDPOINT_URL");
  }
  RETURN_IF_ERROR(FindCredentials(profile, options));
  RETURN_IF_ERROR(CheckPrintable(options));
  return options;
}

bool TakesKeysFromAFile(const S3Options& given) {
  return given.access_key_id.empty() && Variable("AWS_ACCESS_KEY_ID").empty();
}

std::string CertificateBundle() {
  return FirstGiven({Variable("AWS_CA_BUNDLE"), ReadProfile().value_or(Profile())["ca_bundle"]});
}

}  // namespace kvmcore::store
