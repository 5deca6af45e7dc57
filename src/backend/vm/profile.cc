#include "backend/vm/profile.h"

#include "base/files.h"
#include "base/message.h"

namespace dsec::vm {
namespace {

// Stored numbers. The kind is the format's version.
enum class ProfileKind : uint8_t { kFirst = 1 };
enum class Trait : uint8_t {
  kFlavour = 1,
  kCpus = 2,
  kMemory = 3,
  kDisk = 4,
  kAccelerator = 5,
  kReason = 6,
  kFingerprint = 7
};

}  // namespace

Result<> WriteProfile(const std::string& path, const Profile& profile) {
  Message message(ProfileKind::kFirst);
  message.AddInt(Trait::kFlavour, static_cast<int>(profile.flavour))
      .AddSeconds(Trait::kCpus, profile.limits.cpus)
      .AddInt(Trait::kMemory, profile.limits.memory_mb)
      .AddInt(Trait::kDisk, profile.limits.disk_mb)
      .Add(Trait::kAccelerator, profile.accelerator.name)
      .Add(Trait::kReason, profile.accelerator.reason)
      .Add(Trait::kFingerprint, profile.fingerprint);
  return WriteFile(AT_FDCWD, path, message.Bytes(), 0600);
}

Result<Profile> ReadProfile(const std::string& path) {
  DSEC_LET(std::string bytes, ReadFile(AT_FDCWD, path));
  DSEC_LET(const Message message, Message::Parse(std::move(bytes)));
  if (!message.Is(ProfileKind::kFirst))
    return Fail(Code::kInternal, "the machine was started by a newer dsec");
  return Profile{
      static_cast<Flavour>(message.Int(Trait::kFlavour)),
      {message.Seconds(Trait::kCpus), message.Int(Trait::kMemory), message.Int(Trait::kDisk)},
      {message.Text(Trait::kAccelerator), message.Text(Trait::kReason)},
      message.Text(Trait::kFingerprint)};
}

}  // namespace dsec::vm
