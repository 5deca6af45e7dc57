#pragma once

#include "api/e2b/rpc.h"

namespace dsec::e2b {

// The service filesystem.Filesystem, but for watching.
Task<> ServeFilesystem(Rpc& rpc, std::string_view method);

// The member `pointer` of a request, as a place in the sandbox.
Task<FileRef> PlaceAt(Rpc& rpc, const boost::json::object& request, std::string_view pointer);
// Fails unless it is a directory, or a link to one.
Task<> CheckDirectory(Rpc& rpc, const FileRef& place);

}  // namespace dsec::e2b
