#pragma once

#include <string>

#include "jail/cgroups.h"
#include "model/event.h"

namespace dsec::container {

SecurityEvents LimitEvents(jail::Cgroups::LimitHits hits);

// Backend::Denials. `tally` is the path of the guest's file. What cannot be read is left out.
SecurityEvents ReadDenials(const jail::Cgroups& cgroups, const std::string& cell,
                           const std::string& tally);

}  // namespace dsec::container
