#pragma once

#include <memory>
#include <string>

#include "base/loop.h"
#include "model/settings.h"
#include "model/state_store.h"

namespace dsec {

// Records in etcd, through its JSON gateway. It tries each member in turn, and fails as
// kUnavailable once none has answered; a write may then have been made all the same. A record
// that is kept for a time has a lease, which is renewed by writing it again. Sends nothing yet.
Result<std::unique_ptr<StateStore>> OpenEtcdStore(Loop& loop, const ClusterSettings& settings);

// The HOST:PORT of a member's URL.
Result<std::string> EtcdAddress(std::string_view url);

}  // namespace dsec
