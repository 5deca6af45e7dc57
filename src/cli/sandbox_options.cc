#include "cli/sandbox_options.h"

#include <fmt/core.h>

#include <boost/json/value.hpp>
#include <cstdlib>

namespace dsec::cli {
namespace {

using boost::json::object;

Result<object> Labels(const std::string& option, const Words& words) {
  for (const std::string& word : words) {
    if (word.find('=') != std::string::npos) continue;
    return Fail(Code::kInvalidArgument, fmt::format("{} takes KEY=VALUE, not '{}'", option, word));
  }
  return Variables(option, words);
}

}  // namespace

Result<object> Variables(const std::string& option, const Words& words) {
  object variables;
  for (const std::string& word : words) {
    if (const size_t equals = word.find('='); equals != std::string::npos) {
      variables[word.substr(0, equals)] = word.substr(equals + 1);
    } else if (const char* value = secure_getenv(word.c_str())) {
      variables[word] = value;
    } else {
      return Fail(option, {Code::kInvalidArgument, "the variable '" + word + "' is not exported"});
    }
  }
  return variables;
}

Result<object> Secrets(const Words& names) {
  for (const std::string& name : names) {
    if (name.find('=') == std::string::npos) continue;
    return Fail(Code::kInvalidArgument,
                "--secret takes only the name of an exported variable, since every user of this "
                "host can read a command line");
  }
  return Variables("--secret", names);
}

Options ContextOptions(ContextArguments& given) {
  return {
      {"-e,--env", "NAME[=VALUE]", "Set a variable; a bare NAME passes on yours", &given.env},
      {"-w,--cwd", "FOLDER", "The working directory", &given.cwd},
      {"-u,--user", "USER[:GROUP]", "Run as this user, by name or number", &given.user},
  };
}

Option NetworkOption(Words& rules) {
  return {"--network", "RULE", "Allow HOST[:PORT], *.SUFFIX, a CIDR, service:NAME or *", &rules};
}

Options SandboxOptions(SandboxArguments& given) {
  const Options rest = {
      {"--secret", "NAME", "Pass on your variable, and keep it out of logs", &given.secrets},
      {"--layer", "IMAGE", "Stack an image on top; later ones win", &given.layers},
      NetworkOption(given.network),
      {"--cpus", "NUMBER", "CPU limit, such as 0.5", &given.cpus},
      {"--memory-mb", "MIB", "Memory limit", &given.memory_mb},
      {"--disk-mb", "MIB", "Limit on what is written", &given.disk_mb},
      {"--max-tasks", "COUNT", "Limit on processes and threads", &given.max_tasks},
      {"--qos", "CLASS", "CPU class: best_effort, or latency to go ahead", &given.qos},
      {"--job", "NAME", "Group sandboxes, to list, pause or stop them together", &given.job},
      {"--worker", "", "Give it a key to drive its job's sandboxes", &given.worker},
      {"--label", "KEY=VALUE", "A label to filter by", &given.labels},
      {"--node-label", "KEY=VALUE", "Start only on a node with this label", &given.node_labels},
      {"--pause-after", "SECONDS", "Pause after this long idle; 0 for never", &given.pause_after},
      {"--stop-after", "SECONDS", "Stop after this long idle; 0 for never", &given.stop_after},
      {"--max-lifetime", "SECONDS", "Stop after this long, idle or not", &given.max_lifetime},
      {"--start", "SCRIPT", "A service to start in the background", &given.start},
      {"--start-image", "", "Start the image's ENTRYPOINT and CMD", &given.start_image_command},
      {"--ready", "SCRIPT", "Wait until this exits with 0", &given.ready},
      {"--ready-timeout", "SECONDS", "How long to wait for that", &given.ready_timeout},
      {"--backend", "NAME", "container (the default), microvm or vm", &given.backend},
  };
  return ContextOptions(given.context) + rest;
}

Result<object> ContextJson(const ContextArguments& given) {
  object json;
  DSEC_LET(const object env, Variables("--env", given.env));
  Put(json, "env", env);
  Put(json, "cwd", given.cwd);
  Put(json, "user", given.user);
  return json;
}

Result<object> SandboxJson(const SandboxArguments& given) {
  if (given.start && given.start_image_command) {
    return Fail(Code::kInvalidArgument, "give --start or --start-image, not both");
  }
  DSEC_LET(object json, ContextJson(given.context));
  DSEC_LET(const object secrets, Secrets(given.secrets));
  DSEC_LET(const object labels, Labels("--label", given.labels));
  DSEC_LET(const object node_labels, Labels("--node-label", given.node_labels));
  Put(json, "secrets", secrets);
  Put(json, "labels", labels);
  Put(json, "node_labels", node_labels);
  Put(json, "layers", given.layers);
  Put(json, "backend", given.backend);
  Put(json, "cpus", given.cpus);
  Put(json, "memory_mb", given.memory_mb);
  Put(json, "disk_mb", given.disk_mb);
  Put(json, "max_tasks", given.max_tasks);
  Put(json, "job", given.job);
  if (given.worker) json["worker"] = true;
  Put(json, "stop_after", given.stop_after);
  Put(json, "max_lifetime", given.max_lifetime);
  Put(json, "start", given.start);
  if (given.start_image_command) json["start"] = true;
  Put(json, "ready", given.ready);
  Put(json, "ready_timeout", given.ready_timeout);
  Put(json, "network", given.network);
  Put(json, "qos", given.qos);
  Put(json, "pause_after", given.pause_after);
  return json;
}

}  // namespace dsec::cli
