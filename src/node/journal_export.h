#pragma once

#include "model/journal.h"
#include "node/sandbox.h"

namespace dsec::node {

// The sandbox's create, what its journal lists, and its end if it has had one; from `first` on.
Task<std::unique_ptr<JournalSource>> ExportJournal(std::shared_ptr<Sandbox> box, int64_t first);

}  // namespace dsec::node
