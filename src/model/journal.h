#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/json_writer.h"
#include "base/task.h"
#include "model/command.h"
#include "model/verify.h"

namespace dsec {

// The bytes that an operation was given.
struct JournalContent {
  // Where `data` has asterisks for a secret's value.
  struct Secret {
    std::string name;
    int64_t offset = 0;
    int64_t length = 0;
  };

  int64_t size = 0;
  std::optional<std::string> data;  // Unset if it was too large to keep.
  std::vector<Secret> secrets;
};

// One operation on a sandbox. docs/journal.md lists them.
struct JournalEntry {
  struct Pending {};
  struct Unknown {};  // It began, and no result can come any more.
  using Ending = std::variant<Pending, Unknown, Error, Json, CommandResult, ProcessInfo, Verdict>;

  int64_t seq = 0;
  std::string op;
  std::string op_id;
  double started_at = 0;
  std::optional<double> ended_at;
  Json request;
  std::optional<JournalContent> content;
  Ending ending;
  bool clipped = false;  // A reader asked for less of its output or content than there is.
};

// The entries that a journal had when it was opened, in order of beginning.
class JournalSource {
 public:
  virtual ~JournalSource() = default;
  // Their number, which is one more than the last seq.
  virtual int64_t Size() const = 0;
  // Never goes back.
  virtual void SkipTo(int64_t seq) = 0;
  // Empty at the end.
  virtual Task<std::optional<JournalEntry>> Next() = 0;
};

}  // namespace dsec
