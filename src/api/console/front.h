#pragma once

#include <memory>

#include "http/handler.h"
#include "model/settings.h"

namespace dsec::console {

// Serves the web console, and keeps whatever `rest` answers on the same origin from acting there.
// It must be the outermost handler, and `rest` must outlive it.
std::unique_ptr<http::Handler> MakeFront(const ServerSettings& settings, http::Handler& rest);

}  // namespace dsec::console
