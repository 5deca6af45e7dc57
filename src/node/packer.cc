#include "node/packer.h"

#include <fmt/format.h>

#include "base/log.h"
#include "base/text.h"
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

StateStore::Key KeyOfPack(const SandboxRef& ref, const std::string& op_id) {
  return {ref.caller.project, kPacked, ref.id + "\n" + op_id};
}

}  // namespace

// The image is made under a hidden name, recorded, and only then given its own. So once that name
// has moved, no repeat can move it to later files.
Task<ImageInfo> Packer::PackDiff(SandboxRef ref, std::string op_id, std::string name) {
  DSEC_CO_LET(op_id, CheckOpId(op_id));
  const StateStore::Key key = KeyOfPack(ref, op_id);
  const Turns::Turn turn = co_await packing_.Take(key.project + "\n" + key.name);
  DSEC_CO_LET(const std::optional<std::string> stored, co_await store_.Get(key));
  if (stored) {
    DSEC_CO_LET(Packed earlier, DecodePacked(*stored));
    if (earlier.named && earlier.request != name) co_return wire::Clash(op_id);
    if (earlier.named) co_return std::move(earlier.image);
    if (earlier.request == name) {
      Result<ImageInfo> image = co_await Conclude(ref, op_id, earlier);
      // If a clean-up has taken its layer, the name does not lead there.
      if (image || image.error().code != Code::kNotFound) co_return image;
    }
  }
  DSEC_CO_LET(const Use box, co_await sandboxes_.Enter(ref));
  DSEC_CO_LET(const ImageHold hold, co_await images_.BeginBuild(ref.caller));
  const std::string draft = fmt::format("{}pack-{}", kBuildCachePrefix, RandomHex(16));
  Packed packed{.request = std::move(name), .named = false};
  DSEC_CO_LET(packed.image, co_await Pack(box, ref.caller, draft));
  const Result<> recorded = co_await Store(key, packed);
  Result<ImageInfo> image;
  if (recorded) {
    image = co_await Conclude(ref, op_id, packed);
  } else {
    image = Fail(recorded.error());
  }
  const Result<> removed = co_await images_.Remove(ref.caller, draft);
  log::IfFailed("remove a pack's hidden name", removed);  // The next clean-up takes it.
  co_return image;
}

Task<> Packer::Store(const StateStore::Key& key, const Packed& packed) {
  return store_.Put(key, EncodePacked(packed), sandboxes_.GetHost().settings.node.keep_ended);
}

Task<ImageInfo> Packer::Conclude(SandboxRef ref, std::string op_id, Packed packed) {
  DSEC_CO_LET(packed.image, co_await images_.Name(ref.caller, packed.request, packed.image));
  packed.named = true;
  const ImageInfo& image = packed.image;
  if (const std::shared_ptr<Sandbox> box = sandboxes_.Live(ref)) {
    const Operation operation{"pack", op_id, JsonObject().Add("name", packed.request).Finish()};
    const Json result = JsonObject().Add("name", image.name).Add("digest", image.digest).Finish();
    co_await box->journal.Note(operation, result.text);
  }
  const StateStore::Key key = KeyOfPack(ref, op_id);
  DSEC_CO_TRY(co_await Store(key, packed));
  log::Info("packed",
            {{"sandbox", ref.id}, {"name", image.name}, {"request_id", ref.caller.request_id}});
  co_return image;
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
