#pragma once

#include "model/sandbox_service.h"
#include "node/link.h"

namespace dsec::node {

// `link` is that of a kWatch which the guest has confirmed.
std::unique_ptr<FileEventSource> FileEventsFrom(std::shared_ptr<Sandbox> box,
                                                std::unique_ptr<Link> link);

}  // namespace dsec::node
