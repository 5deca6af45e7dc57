#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "store/object_store.h"

namespace dsec::store {

// A server's place in a store that others may share. Copies refer to the same.
struct Store {
  std::shared_ptr<ObjectStore> objects;
  std::string node;  // Lasts as long as the data directory.
  std::string run;   // The node, and this start of its server.
  int64_t read_mb_per_second = 0;
  bool clustered = false;  // Callers take its nodes for one server.
};

// For a server's start. Checks the store's format, makes a new store in an empty place, and ends
// the holds of this node's earlier runs. A store that this node has used before may be down or
// hang: that costs a warning and a few seconds at most.
Result<Store> JoinStore(const StoreSettings& settings, const std::string& data_dir);

// Fails unless one of a cluster's `members`, if it has any, has left its mark in the store. Then
// leaves that of `name`. Blocks.
Result<> CheckSharedWith(const Store& store, const std::string& name,
                         const std::vector<std::string>& members);

// For a node whose server and sandboxes have all ended: removes its pins and holds from the store
// that it last joined. Gives up on a store that does not answer.
Result<> LeaveStore(const StoreSettings& settings, const std::string& data_dir);

}  // namespace dsec::store
