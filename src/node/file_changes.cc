#include "node/file_changes.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "node/link.h"
#include "node/masking.h"

namespace dsec::node {

Task<FileChanges> ListChanges(std::shared_ptr<Sandbox> box, ChangeQuery query) {
  if (!query.path.starts_with('/') || std::ranges::count(Split(query.path, '/'), "..") > 0) {
    co_return Fail(Code::kInvalidArgument, R"(path must be absolute, and without "..")");
  }
  if (IsMachine(*box)) {
    co_return Fail(Code::kUnsupported,
                   fmt::format(R"(only a container's changes can be listed: the backend "{}" has )"
                               "its files on a disk that the host does not read",
                               box->record.info.backend));
  }
  DSEC_CO_LET(const StringMap* secrets, co_await SecretsOf(*box));
  Result<FileChanges> list =
      co_await box->host.backend.ListChanges(box->record.handle, box->record.laid_over, query);
  if (!Alive(*box)) co_return Ended(box->record.info);  // Its disk may have gone halfway.
  if (!list) co_return Fail("list the sandbox's changes", list.error());
  for (FileChange& change : list->changes) MaskSecrets(change.path, *secrets);
  co_return list;
}

}  // namespace dsec::node
