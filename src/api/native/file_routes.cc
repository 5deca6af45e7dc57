#include <array>

#include "api/native/routes.h"

namespace dsec::native {
namespace {

Task<> ReadFile(Call& call, const Services& services) {
  DSEC_CO_LET(const FileRef file, call.Parameters().File());
  DSEC_CO_LET(const auto source, co_await services.sandboxes.ReadFile(call.Box(), file));
  co_return co_await call.ReplyBytes(*source, "application/octet-stream");
}

Task<> WriteFile(Call& call, const Services& services) {
  DSEC_CO_LET(const FileRef file, call.Parameters().File());
  DSEC_CO_LET(const std::optional<int> mode, call.Parameters().Mode());
  DSEC_CO_TRY(co_await services.sandboxes.WriteFile(call.Box(), file, mode, call));
  co_return co_await call.ReplyEmpty();
}

Task<> Remove(Call& call, const Services& services) {
  DSEC_CO_LET(const FileRef file, call.Parameters().File());
  DSEC_CO_TRY(co_await services.sandboxes.Remove(call.Box(), file));
  co_return co_await call.ReplyEmpty();
}

Task<> Move(Call& call, const Services& services) {
  DSEC_CO_LET(const FileRef file, call.Parameters().File());
  const std::string target = call.Parameters().Text("target");
  DSEC_CO_TRY(co_await services.sandboxes.Move(call.Box(), file, target));
  co_return co_await call.ReplyEmpty();
}

Task<> Stat(Call& call, const Services& services) {
  DSEC_CO_LET(const FileRef file, call.Parameters().File());
  DSEC_CO_LET(const FileInfo info, co_await services.sandboxes.Stat(call.Box(), file));
  co_return co_await call.Reply(Encode(info));
}

Task<> ListDirectory(Call& call, const Services& services) {
  DSEC_CO_LET(const FileRef directory, call.Parameters().File());
  DSEC_CO_LET(const auto entries, co_await services.sandboxes.ListDirectory(call.Box(), directory));
  co_return co_await call.Reply(EncodeList("entries", entries));
}

Task<> MakeDirectory(Call& call, const Services& services) {
  DSEC_CO_LET(const FileRef directory, call.Parameters().File());
  DSEC_CO_TRY(co_await services.sandboxes.MakeDirectory(call.Box(), directory));
  co_return co_await call.ReplyEmpty();
}

Task<> ReadArchive(Call& call, const Services& services) {
  DSEC_CO_LET(const FileRef directory, call.Parameters().File());
  DSEC_CO_LET(const auto source, co_await services.sandboxes.ReadArchive(call.Box(), directory));
  co_return co_await call.ReplyBytes(*source, "application/x-tar");
}

Task<> WriteArchive(Call& call, const Services& services) {
  DSEC_CO_LET(const FileRef directory, call.Parameters().File());
  DSEC_CO_TRY(co_await services.sandboxes.WriteArchive(call.Box(), directory, call));
  co_return co_await call.ReplyEmpty();
}

constexpr auto kFileRoutes = std::to_array<Route>({
    {"GET", "/v1/sandboxes/{id}/files", ReadFile, "path user framed"},
    {"PUT", "/v1/sandboxes/{id}/files", WriteFile, "path user owner mode op_id"},
    {"DELETE", "/v1/sandboxes/{id}/files", Remove, "path user op_id"},
    {"POST", "/v1/sandboxes/{id}/files/move", Move, "path target user owner op_id"},
    {"GET", "/v1/sandboxes/{id}/files/stat", Stat, "path user"},
    {"GET", "/v1/sandboxes/{id}/directories", ListDirectory, "path user"},
    {"PUT", "/v1/sandboxes/{id}/directories", MakeDirectory, "path user owner op_id"},
    {"GET", "/v1/sandboxes/{id}/archive", ReadArchive, "path user framed"},
    {"PUT", "/v1/sandboxes/{id}/archive", WriteArchive, "path user owner op_id"},
});

}  // namespace

std::span<const Route> FileRoutes() { return kFileRoutes; }

}  // namespace dsec::native
