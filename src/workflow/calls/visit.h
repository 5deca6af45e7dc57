#pragma once

#include "backend/fncall/job.h"
#include "model/sandbox_service.h"

namespace dsec::calls {

// What a call does in a new sandbox that is its alone. Paths start at the working directory.
class Visit {
 public:
  // `room` bounds the bytes that may be taken out.
  Visit(SandboxService& sandboxes, SandboxRef box, int64_t room)
      : sandboxes_(sandboxes), box_(std::move(box)), room_(room) {}

  // `work_dir` is a tar to unpack over the files, or empty.
  Task<> Furnish(const StringMap& files, const std::string& work_dir);
  // Fails as kUnsupported if no folder of `path` has it. Asked before the call's code runs, which
  // could otherwise pass its own failure off as the image's.
  Task<> Require(const std::string& program, const std::string& path);
  // Takes the job's arguments, environment, input and limits on time and output.
  Task<CallResult> Run(const fncall::Job& job);

  // Those that are regular files. Like the next, it fails as kDiskFull past the room.
  Task<StringMap> Fetch(const std::vector<std::string>& paths);
  // As a tar.
  Task<std::string> TakeWorkDir();

 private:
  Task<> Place(std::string path, std::string content, int mode);
  Task<std::string> Take(std::string path, int64_t most);

  SandboxService& sandboxes_;
  const SandboxRef box_;
  const int64_t room_;
};

}  // namespace dsec::calls
