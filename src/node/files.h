#pragma once

#include "model/sandbox_service.h"
#include "node/link.h"

// SandboxService's file operations, on one sandbox. `kind` is the guest's request.
namespace dsec::node {

Task<std::unique_ptr<ByteSource>> Download(Use box, Kind kind, FileRef file);
Task<> Upload(Use box, Kind kind, FileRef file, std::optional<int> mode, ByteSource& content);
Task<> Change(Use box, Kind kind, FileRef file);
Task<> Move(Use box, FileRef file, std::string target);
Task<FileInfo> Stat(Use box, FileRef file);
Task<std::vector<FileInfo>> ListDirectory(Use box, FileRef directory);
Task<std::unique_ptr<FileEventSource>> Watch(Use box, FileRef directory, bool recursive);
Task<UserInfo> FindUser(Use box, std::string user);

}  // namespace dsec::node
