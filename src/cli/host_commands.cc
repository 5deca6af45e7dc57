#include <memory>

#include "base/log.h"
#include "cli/commands.h"
#include "cli/server_commands.h"
#include "cli/settings/load.h"

namespace dsec::cli {
namespace {

struct HostArguments {
  SettingsFlags flags;
  bool json = false;
  bool try_kvm = false;
};

Options SettingsOptions(SettingsFlags& flags) {
  const ServerSettings defaults;
  return {
      {"--data-dir", "FOLDER", "Holds images, keys and sandboxes [" + defaults.data_dir + "]",
       &flags.data_dir},
      {"--config", "FILE", "Settings in TOML; flags win over it", &flags.config},
      {"--log-level", "LEVEL", "debug, info, warning or error [" + defaults.log_level + "]",
       &flags.log_level},
  };
}

Option StoreOption(SettingsFlags& flags) {
  return {"--store", "FOLDER|s3://...", "Holds the layers; nodes may share it [DATA_DIR/store]",
          &flags.store};
}

Result<Settings> Configure(const SettingsFlags& flags) {
  DSEC_LET(Settings settings, LoadSettings(flags));
  DSEC_TRY(log::SetLevel(settings.server.log_level));
  return settings;
}

Options ServingOptions(SettingsFlags& flags) {
  return Options{{"--listen", "HOST:PORT",
                  "Port 0 picks a free one [" + ServerSettings().listen + "]", &flags.listen},
                 StoreOption(flags),
                 {"--tls-cert", "FILE", "A certificate chain in PEM; clients must then use TLS",
                  &flags.tls_cert},
                 {"--tls-key", "FILE", "Its private key", &flags.tls_key}} +
         SettingsOptions(flags);
}

Option EtcdOption(SettingsFlags& flags) {
  return {"--etcd", "URL", "A member of etcd; repeat it, or put commas between", &flags.etcd};
}

Options ClusterOptions(SettingsFlags& flags) {
  return {EtcdOption(flags),
          {"--secret-file", "FILE", "The same on all gateways and nodes", &flags.secret_file}};
}

Option LabelOption(SettingsFlags& flags) {
  return {"--label", "KEY=VALUE", "For a create's node_labels to match", &flags.labels};
}

Option AdminKeyOption(SettingsFlags& flags) {
  return {"--admin-key-file", "FILE", "Make the key in it the admin key", &flags.admin_key_file};
}

std::function<Result<int>()> WithSettings(std::shared_ptr<SettingsFlags> flags,
                                          Result<> (*command)(const Settings&)) {
  return [flags = std::move(flags), command]() -> Result<int> {
    DSEC_LET(const Settings settings, Configure(*flags));
    return StatusOf(command(settings));
  };
}

Subcommand ServeCommand() {
  auto flags = std::make_shared<SettingsFlags>();
  return {.name = "serve",
          .summary = "Run the server (needs root)",
          .details =
              R"(The first API key is written to admin.key in the data folder, and the URL to url.
Logs are JSON lines on standard error. Sandboxes outlive the server; 'dsec reset' ends them.

Examples:
  sudo dsec serve
  sudo dsec serve --store /mnt/shared/dsec
  sudo dsec serve --data-dir /srv/dsec --listen 127.0.0.1:8000 --config dsec.toml)",
          .options = ServingOptions(*flags) + Options{LabelOption(*flags), AdminKeyOption(*flags)},
          .run = WithSettings(flags, Serve)};
}

Subcommand NodeCommand() {
  auto flags = std::make_shared<SettingsFlags>();
  const Options own = {
      {"--advertise", "HOST:PORT", "Where gateways and other nodes reach it", &flags->advertise},
      LabelOption(*flags),
      {"--overflow", "", "Take work only once the other nodes are 80% full", &flags->overflow}};
  return {.name = "node",
          .summary = "Run sandboxes for a cluster (needs root)",
          .details = R"(All nodes share one store. Clients speak to gateways, never to a node.

Example:
  sudo dsec node --listen 0.0.0.0:7437 --store /mnt/shared/dsec \
    --etcd http://etcd.example.org:2379 --secret-file /etc/dsec/secret)",
          .options = ClusterOptions(*flags) + own + ServingOptions(*flags),
          .run = WithSettings(flags, ServeNode)};
}

Subcommand GatewayCommand() {
  auto flags = std::make_shared<SettingsFlags>();
  return {
      .name = "gateway",
      .summary = "Serve a cluster's API",
      .details =
          R"(A cluster's first gateway writes its first API key to admin.key in the data folder.
Gateways hold no state, so run as many as you need.

Example:
  dsec gateway --listen 0.0.0.0:7437 --data-dir gateway \
    --etcd http://etcd.example.org:2379 --secret-file /etc/dsec/secret)",
      .options = ClusterOptions(*flags) + Options{AdminKeyOption(*flags)} + ServingOptions(*flags),
      .run = WithSettings(flags, ServeGateway)};
}

Subcommand MigrateCommand() {
  auto flags = std::make_shared<SettingsFlags>();
  return {
      .name = "migrate",
      .summary = "Copy a server's projects, keys and functions into a new cluster (needs root)",
      .details = R"(Stop the server first. Its data folder is not changed, and can become a node's.

Example:
  sudo dsec migrate --etcd http://etcd.example.org:2379)",
      .options = Options{EtcdOption(*flags)} + SettingsOptions(*flags),
      .run = WithSettings(flags, Migrate)};
}

Subcommand DoctorCommand() {
  auto given = std::make_shared<HostArguments>();
  return {
      .name = "doctor",
      .summary = "Report what this host supports, and how to mend what it lacks",
      .details = R"(Exits with 1 if the host cannot run sandboxes.

Example:
  sudo dsec doctor --data-dir /srv/dsec)",
      .options = SettingsOptions(given->flags) +
                 Options{StoreOption(given->flags),
                         {"--json", "", "Print JSON", &given->json},
                         {"--try-kvm", "", "Boot a machine under KVM, unless that has been tried",
                          &given->try_kvm}},
      .run = [given]() -> Result<int> {
        DSEC_LET(const Settings settings, Configure(given->flags));
        return StatusOf(Doctor(settings, given->json, given->try_kvm));
      }};
}

Subcommand ResetCommand() {
  auto flags = std::make_shared<SettingsFlags>();
  return {.name = "reset",
          .summary = "End every sandbox of a data folder (needs root)",
          .details = R"(Stop the server first. Images and keys are kept.

Example:
  sudo dsec reset --data-dir /srv/dsec)",
          .options = SettingsOptions(*flags),
          .run = WithSettings(flags, Reset)};
}

}  // namespace

std::vector<Subcommand> HostCommands() {
  return {ServeCommand(),   NodeCommand(),   GatewayCommand(),
          MigrateCommand(), DoctorCommand(), ResetCommand()};
}

}  // namespace dsec::cli
