#pragma once

#include <string>

#include "cli/client/client.h"

namespace dsec::cli {

// The servers that DSEC_URL names. Sends nothing yet.
Result<Client> Connect();

// Runs `work` with a client that gives up on a signal, so that it can clean up. Returns the status.
Result<int> UntilInterrupted(const std::function<Result<>(Client&)>& work);

// "/v1/sandboxes/<id>", "/v1/jobs/<name>" and "/v1/images/<name>".
Result<std::string> SandboxPath(const std::string& id);
Result<std::string> JobPath(const std::string& name);
Result<std::string> ImagePath(const std::string& name);
// "/v1/<kind>s/<name>", for a project, a key or a node.
Result<std::string> NamedPath(const std::string& kind, const std::string& name);

}  // namespace dsec::cli
