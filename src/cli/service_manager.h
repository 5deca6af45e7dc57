#pragma once

#include "base/result.h"

namespace dsec::cli {

// Tells systemd that the server is up, as sd_notify(3) does. Does nothing if it has not asked.
Result<> NotifyReady();

}  // namespace dsec::cli
