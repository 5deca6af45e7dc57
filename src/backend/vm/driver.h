#pragma once

#include <memory>

#include "backend/container/machine_driver.h"
#include "base/loop.h"
#include "model/settings.h"

namespace dsec::vm {

// The backends "microvm" and "vm". Nothing is prepared before the first machine is asked for.
std::unique_ptr<container::MachineDriver> MakeDriver(Loop& loop, Settings settings);

}  // namespace dsec::vm
