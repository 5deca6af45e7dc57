#pragma once

#include <string>

#include "guest/connection.h"

// Folders as tar streams. These block and change directory, so only children call them.
namespace dsec::guest {

// Sends kOk once the directory is open, then its contents as kData.
Result<> SendArchive(const std::string& directory, int64_t most_bytes, Connection& connection);

// For a download of more than the sandbox could store, which sparse or cloned files allow.
Failure TooLarge(const std::string& path, int64_t most_bytes);
Failure Shrank(const std::string& path);

// Keeps modes, times and links. Files belong to whoever the process creates files as.
Result<> ReceiveArchive(const std::string& directory, Connection& connection);

}  // namespace dsec::guest
