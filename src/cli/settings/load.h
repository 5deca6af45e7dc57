#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/result.h"
#include "model/settings.h"

namespace dsec::cli {

struct SettingsFlags {
  std::optional<std::string> config;
  std::optional<std::string> data_dir;
  std::optional<std::string> listen;
  std::optional<std::string> log_level;
  std::optional<std::string> store;
  std::optional<std::string> tls_cert;
  std::optional<std::string> tls_key;
  std::optional<std::string> secret_file;
  std::optional<std::string> admin_key_file;
  std::optional<std::string> advertise;
  std::vector<std::string> etcd;  // Each may be several, with commas between.
  std::vector<std::string> labels;
  bool overflow = false;
};

// The defaults, overlaid by `text`. Errors start with "<file>:<line>: ". A relative path
// starts at the file's folder.
Result<Settings> ParseSettings(std::string_view text, const std::string& file);

// The defaults, then the file, then the flags. Folders come out absolute.
Result<Settings> LoadSettings(const SettingsFlags& flags);

}  // namespace dsec::cli
