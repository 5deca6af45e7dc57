#pragma once

#include <memory>

#include "base/loop.h"
#include "model/backend.h"
#include "model/egress.h"
#include "model/image.h"
#include "model/local_node.h"
#include "model/sandbox_service.h"
#include "model/settings.h"
#include "model/state_store.h"

namespace dsec {

class NodeService : public SandboxService, public LocalNode {
 public:
  // Once, before the first request. It must last for as long as the loop runs.
  virtual void Obey(Allowance& allowance) = 0;
  // Stores what is only stored now and then. The sandboxes live on.
  virtual Task<> Close() = 0;
};

// One machine's sandboxes, including those that an earlier server left running. `store` is this
// node's own. All that is passed by reference must outlive the result.
Task<std::unique_ptr<NodeService>> OpenNode(Loop& loop, Backend& backend, Egress& egress,
                                            ImageService& images, StateStore& store,
                                            Settings settings);

}  // namespace dsec
