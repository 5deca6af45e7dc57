#pragma once

#include <sys/mount.h>

#include <span>
#include <string>
#include <vector>

#include "jail/plan.h"

// The steps from which a root is built. The workshop holds /0, /1 and so on for the layers, /disk,
// /root, and /own: one tmpfs that serves as /dev, /sys, the stand-ins for /proc and the top layer.
// Every superblock makes each memory cgroup on the host dearer, so a sandbox has few.
namespace dsec::jail {

inline constexpr unsigned long kInert = MS_NOSUID | MS_NODEV | MS_NOEXEC;

Result<> Mount(const char* type, const std::string& target, unsigned long flags,
               const std::string& options);
Result<> Bind(const std::string& source, const std::string& target);
Result<> Move(int from_dir, const std::string& from, const std::string& target);
Result<> MakeReadOnly(const std::string& path);
Result<> PivotTo(const char* path);

// What is created from here on belongs to the sandbox's root. The overlay also keeps these ids for
// its own writes, which the idmapped disk would refuse from the host's root.
void CreateAs(const Identity& identity);

// Makes /own, with /own/dev as a mount, and calls CreateAs.
Result<> PrepareOwn(const Identity& identity);
// Takes kPath and kContent in pairs.
Result<> WriteOwnFiles(const Message& launch);
// `root` is the sandbox's root as the caller's user namespace numbers it.
Result<> MountTerminals(const std::string& target, uid_t root);
// Covers each of `hidden` with an empty one, or with /own/proc/NAME if WriteOwnFiles has made that.
Result<> CoverProc(const std::string& proc, const std::vector<std::string>& hidden);

// Lowest first.
Result<> AttachLayers(std::span<const Fd> layers);
// The top layer's /etc and /etc/profile.d decide what the overlay shows. This gives them the
// image's attributes, or removes them where the image has no directory but a link or a file. Call
// it once, after WriteOwnFiles and AttachLayers.
Result<> YieldToImage(size_t layers);
Result<> PrepareDisk();
// At /root. Only one that is `durable` heeds a sync, and can be mounted a second time.
Result<> MountOverlay(size_t layers, bool durable = false);

}  // namespace dsec::jail
