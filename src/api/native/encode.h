#pragma once

#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/json_writer.h"
#include "model/call.h"
#include "model/command.h"
#include "model/event.h"
#include "model/file.h"
#include "model/image.h"
#include "model/job.h"
#include "model/journal.h"
#include "model/layer_mounts.h"
#include "model/rewards.h"
#include "model/sandbox.h"
#include "model/usage.h"
#include "model/verify.h"

// The model's values as the API shows them.
namespace dsec::native {

Json Encode(const SandboxInfo& sandbox);
Json Encode(const PauseReport& report);
Json Encode(const JobInfo& job);
Json Encode(const JobRewards& rewards);
Json Encode(const FileChange& change);
Json Encode(const Stats& stats);
Json Encode(const JournalEntry& entry);
Json Encode(const CommandResult& result);
Json Encode(const ProcessInfo& process);
Json Encode(const FileInfo& file);
Json Encode(const ImageInfo& image);
Json Encode(const Collected& collected);
Json Encode(const StoreReport& report);
Json Encode(const LoadingStats& stats);
Json Encode(const SecurityEvent& event);
Json Encode(const Finding& finding);
Json Encode(const Verdict& verdict);
Json Encode(const Error& error, std::string_view request_id);

// Keeps at most `most` bytes of each output and of the content.
void Clip(JournalEntry& entry, size_t most);

// Without its files, and open for more members.
JsonObject RunFields(const CallResult& run);

// Lines of a stream.
Json EncodeEvent(const OutputEvent& event);
Json EncodeEvent(const Progress& progress);

template <typename T>
std::vector<Json> EncodeEach(const std::vector<T>& items) {
  std::vector<Json> encoded;
  encoded.reserve(items.size());
  for (const T& item : items) encoded.push_back(Encode(item));
  return encoded;
}

// An object whose one member, `name`, is the array.
template <typename T>
Json EncodeList(std::string_view name, const std::vector<T>& items) {
  return JsonObject().Add(name, EncodeEach(items)).Finish();
}

}  // namespace dsec::native
