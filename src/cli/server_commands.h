#pragma once

#include "base/result.h"
#include "model/settings.h"

// The commands that work on this host rather than through the API. Each is called before the
// process has started a thread or changed a signal's handling.
namespace dsec::cli {

Result<> Serve(const Settings& settings);
Result<> ServeNode(const Settings& settings);
Result<> ServeGateway(const Settings& settings);
Result<> Migrate(const Settings& settings);
// Prints its own report, and fails if the host cannot run sandboxes.
Result<> Doctor(const Settings& settings, bool json, bool try_kvm);
Result<> Reset(const Settings& settings);

}  // namespace dsec::cli
