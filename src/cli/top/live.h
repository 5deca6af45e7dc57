#pragma once

#include "cli/top/panel.h"

namespace dsec::cli::top {

// Shows the panel on the terminal, with a new snapshot every `interval` seconds, until a key or a
// signal ends it. Returns the exit status. The client's requests must end on an interruption.
Result<int> Watch(Client& client, Panel panel, double interval);

}  // namespace dsec::cli::top
