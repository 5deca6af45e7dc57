#pragma once

#include "model/file.h"
#include "node/sandbox.h"

namespace dsec::node {

// SandboxService::ListChanges.
Task<FileChanges> ListChanges(std::shared_ptr<Sandbox> box, ChangeQuery query);

}  // namespace dsec::node
