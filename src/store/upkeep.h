#pragma once

#include <functional>
#include <string>

#include "model/image.h"
#include "store/store.h"

// Both block, and are safe beside anything else that any server does to the store.
namespace dsec::store {

// Called often, one call at a time. An error from it ends the work.
using Report = std::function<Result<>(const Progress&)>;

// Removes what no name, pin or hold needs. It removes nothing if it cannot read one of those.
Result<Collected> Collect(const Store& store, bool dry_run, const Report& report);

// Whether this version of dsec understands the value under a name.
using Legible = std::function<bool(const std::string& value)>;
// Reads all that a project's names need, and marks the damage for an import to repair.
Result<StoreReport> Check(const Store& store, const std::string& project, const Legible& legible,
                          const Report& report);

}  // namespace dsec::store
