#pragma once

#include <boost/json/object.hpp>
#include <optional>
#include <string>

#include "cli/subcommand.h"

// The options that several commands share, and the JSON that they become.
namespace dsec::cli {

struct ContextArguments {
  Words env;
  std::optional<std::string> cwd;
  std::optional<std::string> user;
};

struct SandboxArguments {
  ContextArguments context;
  Words layers;
  std::optional<std::string> backend;
  std::optional<double> cpus;
  std::optional<int64_t> memory_mb;
  std::optional<int64_t> disk_mb;
  std::optional<int64_t> max_tasks;
  Words secrets;
  std::optional<std::string> job;
  Words labels;
  Words node_labels;
  std::optional<double> stop_after;
  std::optional<double> max_lifetime;
  std::optional<std::string> start;
  bool start_image_command = false;
  std::optional<std::string> ready;
  std::optional<double> ready_timeout;
  Words network;
  std::optional<std::string> qos;
  std::optional<double> pause_after;
  bool worker = false;
};

Options ContextOptions(ContextArguments& given);
Option NetworkOption(Words& rules);
Options SandboxOptions(SandboxArguments& given);

// Each word is NAME=VALUE, or the NAME of a variable of this process. Errors name `option`.
Result<boost::json::object> Variables(const std::string& option, const Words& words);
// The same for --secret, which takes names alone.
Result<boost::json::object> Secrets(const Words& names);

// Both hold only what was given, and leave the defaults to the server.
Result<boost::json::object> ContextJson(const ContextArguments& given);
Result<boost::json::object> SandboxJson(const SandboxArguments& given);

}  // namespace dsec::cli
