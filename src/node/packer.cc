#include "node/packer.h"

#include <fmt/format.h>

#include "node/capture.h"
#include "node/checks.h"
#include "node/link.h"

namespace dsec::node {
namespace {

constexpr const char* kPacked = "packed";  // A kind of record in the store.

// What the caller chose becomes the image's settings.
Result<> CheckSettings(const ProcessContext& context, const StringMap& secrets) {
  for (const auto& [secret, value] : secrets) {
    const auto refuse = [&](std::string_view text, std::string_view part) -> Result<> {
      if (value.empty() || text.find(value) == std::string_view::npos) return {};
      return Fail(Code::kPermissionDenied,
                  fmt::format("cannot pack the sandbox: the value of the secret {} is in {}",
                              secret, part));
    };
    DSEC_TRY(refuse(context.cwd, "its cwd"));
    DSEC_TRY(refuse(context.user, "its user"));
    for (const auto& [name, text] : context.env) {
      DSEC_TRY(refuse(name, "the name of a variable"));
      DSEC_TRY(refuse(text, "the variable " + name));
    }
  }
  return {};
}

}  // namespace

Task<ImageInfo> Packer::PackDiff(SandboxRef ref, std::string op_id, std::string name) {
  DSEC_CO_LET(op_id, CheckOpId(op_id));
  const StateStore::Key key{ref.caller.project, kPacked, ref.id + "\n" + op_id};
  const Turns::Turn turn = co_await packing_.Take(key.project + "\n" + key.name);
  DSEC_CO_LET(const std::optional<std::string> stored, co_await store_.Get(key));
  if (stored) {
    DSEC_CO_LET(Packed earlier, DecodePacked(*stored));
    if (earlier.request != name) co_return wire::Clash(op_id);
    co_return std::move(earlier.image);
  }
  DSEC_CO_LET(const Use box, co_await sandboxes_.Enter(ref));
  Packed packed{.request = name};
  DSEC_CO_LET(packed.image, co_await Pack(box, ref.caller, name));
  const Operation operation{"pack", op_id, JsonObject().Add("name", name).Finish()};
  const Json result =
      JsonObject().Add("name", packed.image.name).Add("digest", packed.image.digest).Finish();
  co_await box->journal.Note(operation, result.text);
  // Without this record a repeat would pack again, and move the name to later files.
  DSEC_CO_TRY(co_await store_.Put(key, EncodePacked(packed), box->host.settings.node.keep_ended));
  co_return std::move(packed.image);
}

Task<ImageInfo> Packer::Pack(Use box, Caller caller, std::string name) {
  const Record& record = box->record;
  if (const int64_t most = box->host.settings.image.max_layers;
      std::ssize(record.image.layers) >= most) {
    co_return Fail(Code::kLimitExceeded,
                   fmt::format("the sandbox has {} layers already, and image.max_layers is {}",
                               record.image.layers.size(), most));
  }
  DSEC_CO_LET(const StringMap* secrets, co_await SecretsOf(*box));
  DSEC_CO_TRY(CheckSettings(record.info.context, *secrets));
  DSEC_CO_LET(const std::shared_ptr<const Snapshot> snapshot, co_await Capture(box));
  const std::unique_ptr<ByteSource> tar = snapshot->Pack(record.laid_over, *secrets);
  const ImportOptions options{.onto = record.image};
  const ProgressSink no_progress;
  co_return co_await images_.Import(caller, name, *tar, options, no_progress);
}

}  // namespace dsec::node
