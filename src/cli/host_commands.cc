#include <memory>

#include "base/log.h"
#include "cli/commands.h"
#include "cli/server_commands.h"
#include "cli/settings/load.h"

namespace dsec::cli {
namespace {

struct Arguments {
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

Subcommand ServeCommand() {
  auto flags = std::make_shared<SettingsFlags>();
  const Option listen{"--listen", "HOST:PORT",
                      "Port 0 picks a free one [" + ServerSettings().listen + "]", &flags->listen};
  return {.name = "serve",
          .summary = "Run the server (needs root)",
          .details =
              R"(The first API key is written to admin.key in the data folder, and the URL to url.
Logs are JSON lines on standard error. Sandboxes outlive the server; 'dsec reset' ends them.

Examples:
  sudo dsec serve
  sudo dsec serve --store /mnt/shared/dsec
  sudo dsec serve --data-dir /srv/dsec --listen 127.0.0.1:8000 --config dsec.toml)",
          .options = Options{listen, StoreOption(*flags)} + SettingsOptions(*flags),
          .run = [flags]() -> Result<int> {
            DSEC_LET(const Settings settings, Configure(*flags));
            return StatusOf(Serve(settings));
          }};
}

Subcommand DoctorCommand() {
  auto given = std::make_shared<Arguments>();
  return {.name = "doctor",
          .summary = "Report what this host supports, and how to mend what it lacks",
          .details = R"(Exits with 1 if the host cannot run sandboxes.

Example:
  sudo dsec doctor --data-dir /srv/dsec)",
          .options = SettingsOptions(given->flags) +
                     Options{StoreOption(given->flags), {"--json", "", "Print JSON", &given->json}, {"--try-kvm", "", "Boot a machine under KVM, unless that has been tried", &given->try_kvm}},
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
          .run = [flags]() -> Result<int> {
            DSEC_LET(const Settings settings, Configure(*flags));
            return StatusOf(Reset(settings));
          }};
}

}  // namespace

std::vector<Subcommand> HostCommands() { return {ServeCommand(), DoctorCommand(), ResetCommand()}; }

}  // namespace dsec::cli
