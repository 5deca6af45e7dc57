#pragma once

#include <array>
#include <functional>
#include <optional>
#include <string>

#include "base/message.h"
#include "model/command.h"
#include "node/masking.h"

// The layout of a journal on disk, as docs/formats.md describes it. Blocks.
namespace dsec::node::journal_file {

// Version 1 had only kEnding, so a file of it is read and continued as it is.
inline constexpr std::string_view kHeader = "dsec journal 2\n";

// Stored numbers.
enum class Part : uint8_t { kEnding = 1, kBeginning = 2, kContent = 3 };
enum class Field : uint8_t {
  kKey = 1,
  kDigest = 2,
  kAnswer = 3,
  kOutputSize = 4,
  kMasks = 5,
  kDropped = 6,
  kSeq = 7,
  kTime = 8,
  kOp = 9,
  kOpId = 10,
  kRequest = 11,
  kWholeSize = 12,
  kWithdrawn = 13,
  kSecretLength = 14,
};

// The bytes that follow an entry, with secrets masked.
struct Output {
  std::string text;
  std::vector<Mask> masks;
};

// `entry` and then `outputs`. If they need more than `room`, the entry alone, with kDropped.
std::string Encode(Message entry, std::span<const std::string> outputs, const StringMap& secrets,
                   int64_t room);

// Calls `visit` with each entry and its offset. Returns where the last whole one ends, or 0 if not
// even the header is whole.
Result<int64_t> Scan(int file, const std::function<void(const Message&, int64_t)>& visit);

// Of an entry that Scan has found.
Result<Message> EntryAt(int file, int64_t offset);
Result<std::vector<Output>> OutputsOf(int file, int64_t offset, const Message& entry);

// Marks a file of an earlier version as this one.
Result<> Upgrade(int file);

}  // namespace dsec::node::journal_file
