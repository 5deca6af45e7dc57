#pragma once

#include <cstdint>
#include <string>

#include "base/result.h"
#include "model/settings.h"

// The host-wide changes that the settings may ask for: swap, and the merging of identical pages.
// Sandboxes depend on them and outlive the server, so they are recorded in the data directory;
// docs/formats.md has the layout. Blocks.
namespace dsec::container {

// Leaves swap that an earlier server set up as it is.
Result<> SetUpHostMemory(const std::string& data_dir, const MemorySettings& settings);
// Succeeds if nothing was set up.
Result<> RestoreHostMemory(const std::string& data_dir);

// Fails, naming what the kernel lacks.
Result<> CheckMerging();

// In bytes: what the data directory's zram takes, and what merging saves on the whole host.
int64_t StoredInZram(const std::string& data_dir);
int64_t SavedByMerging();

}  // namespace dsec::container
