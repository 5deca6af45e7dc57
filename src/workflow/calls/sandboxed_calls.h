#pragma once

#include <memory>

#include "model/call.h"
#include "model/egress.h"
#include "model/image.h"
#include "model/sandbox_service.h"
#include "model/settings.h"

namespace dsec::calls {

// Compiles and runs a program that names a backend of sandboxes, each time in a new one. Others go
// to `quickest`. The references must outlive the result.
std::unique_ptr<CallService> MakeSandboxedCalls(CallService& quickest, SandboxService& sandboxes,
                                                ImageService& images, Egress& egress,
                                                const Settings& settings);

}  // namespace dsec::calls
