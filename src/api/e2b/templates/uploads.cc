#include "api/e2b/templates/uploads.h"

#include <fmt/core.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/log.h"
#include "base/sha256.h"
#include "base/text.h"

namespace dsec::e2b::templates {
namespace {

constexpr double kInvitationLife = 3600;
constexpr size_t kMaxFiles = 1000;  // Of one template.
constexpr size_t kMaxInvitations = 65536;
constexpr size_t kMaxHashSize = 128;

Result<> OrDiskFull(Result<> result) {
  const int cause = result ? 0 : result.error().system_error;
  if (cause != ENOSPC && cause != EDQUOT) return result;
  return Fail(Code::kNodeExhausted, "the server's disk is full");
}

}  // namespace

Result<> Scratch::Clear() const { return RemoveTree(AT_FDCWD, folder_); }

std::shared_ptr<Scratch::Place> Scratch::NewPlace() {
  // Here and not at the start, when a full disk must not keep the server from serving.
  log::IfFailed("make the folder for E2B's builds", MakeDir(AT_FDCWD, folder_, 0700));
  const auto remove = [this](Place* raw) {
    const std::unique_ptr<Place> place(raw);
    used_ -= place->bytes;
    workers_.Post([path = place->path] {
      log::IfFailed("remove a build's files", RemoveTree(AT_FDCWD, path));
    });
  };
  return {new Place{folder_ + "/" + RandomHex(8)}, remove};
}

Result<> Scratch::Claim(Place& place, int64_t bytes) {
  if (place.bytes + bytes > room_) {
    return Fail(Code::kLimitExceeded,
                fmt::format("it is larger than image.max_size_mb, {}", room_ >> 20));
  }
  if (used_ + bytes > room_) {
    return Fail(Code::kOverloaded, "the files of unfinished builds fill image.max_size_mb");
  }
  used_ += bytes;
  place.bytes += bytes;
  return {};
}

bool Uploads::Invitation::Lapsed() const { return files.expired() || SteadyTime() > until; }

Result<std::string> Uploads::Invite(const std::shared_ptr<Files>& files, const std::string& hash) {
  if (hash.size() > kMaxHashSize)
    return Fail(Code::kInvalidArgument, "the hash is longer than 128 bytes");
  if (files->size() >= kMaxFiles && !files->contains(hash)) {
    return Fail(Code::kLimitExceeded, "a template's unfinished builds have at most 1000 uploads");
  }
  std::erase_if(invitations_, [](const auto& entry) { return entry.second.Lapsed(); });
  if (invitations_.size() >= kMaxInvitations) {
    return Fail(Code::kOverloaded, "too many uploads are waiting");
  }
  files->try_emplace(hash);
  std::string token = RandomHex(24);
  invitations_[Sha256Hex(token)] = {files, hash, SteadyTime() + kInvitationLife};
  return token;
}

Task<> Uploads::Take(std::string token, ByteSource& body) {
  const auto found = invitations_.find(Sha256Hex(token));
  if (found == invitations_.end() || found->second.Lapsed()) {
    co_return Fail(Code::kPermissionDenied,
                   "this upload URL is unknown or has expired, or the server has restarted");
  }
  const std::shared_ptr<Files> files = found->second.files.lock();
  const std::string hash = found->second.hash;
  const std::shared_ptr<Scratch::Place> place = scratch_.NewPlace();
  DSEC_CO_TRY(OrDiskFull(co_await Store(body, *place)));
  (*files)[hash] = place;
  co_return Ok();
}

Task<> Uploads::Store(ByteSource& body, Scratch::Place& place) {
  constexpr size_t kBatchSize = 1 << 20;
  DSEC_CO_LET(const Fd file, OpenAt(AT_FDCWD, place.path, O_WRONLY | O_CREAT | O_EXCL, 0600));
  std::string batch;
  const auto write = [&] { return WriteAll(file.Get(), batch); };
  for (bool ended = false; !ended;) {
    DSEC_CO_LET(const std::string piece, co_await body.Read());
    DSEC_CO_TRY(scratch_.Claim(place, std::ssize(piece)));
    ended = piece.empty();
    batch += piece;
    if (!ended && batch.size() < kBatchSize) continue;
    DSEC_CO_TRY(co_await scratch_.Threads().Run(write));
    batch.clear();
  }
  co_return Ok();
}

}  // namespace dsec::e2b::templates
