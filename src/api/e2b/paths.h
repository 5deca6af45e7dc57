#pragma once

#include <string>

#include "model/sandbox_service.h"

namespace dsec::e2b {

// Fails as kUnauthenticated if the sandbox has no such user, as envd does.
Task<UserInfo> FindLogin(SandboxService& sandboxes, SandboxRef box, std::string user);

// A path as envd takes it: from the user's home unless it is absolute. The operation has root's
// rights, and what it creates is the user's.
Task<FileRef> Locate(SandboxService& sandboxes, SandboxRef box, std::string path, std::string user);

std::string BaseName(const std::string& path);

}  // namespace dsec::e2b
