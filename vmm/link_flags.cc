#include "link_flags.h"

#include "base/time_text.h"

namespace vmm {

std::optional<TlsFiles> LinkFlags::CheckedTls() const {
  const bool has_tls = !tls.certificate.empty();
  if (has_tls && !address.is_tcp()) throw CLI::ValidationError("a Unix socket takes no TLS");
  if (has_tls) return tls;
  if (!address.is_tcp() || insecure) return std::nullopt;
  throw CLI::ValidationError("TCP needs --tls-cert, --tls-key and --tls-ca, or else --insecure");
}

CLI::Option* AddTime(CLI::App& app, const std::string& flag, std::chrono::milliseconds& time,
                     const std::string& help) {
  const auto read = [flag, &time](const std::string& text) {
    const absl::StatusOr<std::chrono::milliseconds> parsed = kvmcore::ParseTime(text);
    if (!parsed.ok()) throw CLI::ValidationError(flag, std::string(parsed.status().message()));
    time = *parsed;
  };
  return app.add_option_function<std::string>(flag, read, help)->type_name("TIME");
}

void AddLinkFlags(CLI::App& app, const std::string& address_flag, LinkFlags& flags) {
  const auto read_address = [address_flag, &flags](const std::string& text) {
    const absl::StatusOr<Address> address = Address::Parse(text);
    if (!address.ok()) {
      throw CLI::ValidationError(address_flag, std::string(address.status().message()));
    }
    flags.address = *address;
  };
  app.add_option_function<std::string>(address_flag, read_address,
                                       "HOST:PORT, or the path of a Unix socket")
      ->type_name("ADDRESS")
      ->required();

  const auto add_file = [&](const char* flag, std::string& file, const char* help) {
    return app.add_option(flag, file, help)->type_name("FILE")->check(FileName());
  };
  CLI::Option* certificate =
      add_file("--tls-cert", flags.tls.certificate, "This end's certificate, in PEM");
  CLI::Option* key = add_file("--tls-key", flags.tls.key, "Its key")->needs(certificate);
  CLI::Option* authority =
      add_file("--tls-ca", flags.tls.authority, "Who must have signed the other end's")
          ->needs(certificate);
  certificate->needs(key, authority);
  app.add_flag("--insecure", flags.insecure, "Use TCP without TLS")->excludes(certificate);

  AddTime(app, "--patience", flags.patience, "How long the other end may be silent (default 10s)");
  AddTime(app, "--reconnect-time", flags.reconnect_time,
          "How long to try again if the connection is lost after the hand-over (default 5m)");
}

}  // namespace vmm
