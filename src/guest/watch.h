#pragma once

#include <string>

#include "guest/connection.h"

namespace dsec::guest {

// Answers a kWatch, until the node hangs up. Fails once a change may have been missed, or the
// directory is gone. For a child that has taken the connection over.
Result<> SendChanges(const std::string& directory, bool recursive, Connection& connection);

}  // namespace dsec::guest
