#pragma once

#include <list>
#include <memory>
#include <string>
#include <vector>

#include "api/e2b/templates/catalog.h"
#include "api/e2b/templates/uploads.h"

namespace dsec::e2b::templates {

// Lines that clients read by their number, so none is ever taken out.
class BuildJournal {
 public:
  struct Line {
    double time = 0;
    std::string text;
    bool is_error = false;
  };

  // The server's own words, which are always kept.
  void Say(std::string text, bool is_error = false);
  // A program's output, in any pieces. Kept up to a limit.
  void Print(std::string_view bytes);
  const std::vector<Line>& Lines() const { return lines_; }

 private:
  void EndLine();

  std::vector<Line> lines_;
  std::string partial_;
  int64_t room_ = 1 << 20;
};

enum class Status : uint8_t { kWaiting, kBuilding, kReady, kError };
std::string_view NameOf(Status status);

struct Build {
  bool Ended() const { return status == Status::kReady || status == Status::kError; }
  void End(const Result<>& outcome);

  std::string project;
  Record record;
  std::vector<std::string> tags;
  Status status = Status::kWaiting;
  double created_at = 0;
  double ended_at = 0;
  std::shared_ptr<Files> files;  // Until it ends.
  BuildJournal journal;
  std::string step;    // Where it is, as the clients count: "base", "1", "2", ..., "finalize".
  std::string reason;  // Why it failed.
  bool deleted = false;
};

// This node's builds, which a restart forgets.
class Builds {
 public:
  Result<std::shared_ptr<Build>> Add(std::string project, Record record,
                                     std::vector<std::string> tags);
  // Null if it is unknown.
  std::shared_ptr<Build> Find(const std::string& project, const std::string& id,
                              const std::string& build) const;
  // Of one template, or of all if `id` is empty. Newest first.
  std::vector<std::shared_ptr<Build>> Of(const std::string& project, const std::string& id) const;
  // Stops those that are unfinished. False if there were none at all.
  bool Delete(const std::string& project, const std::string& id);
  // Ends those that were never started, and forgets old ones.
  void Sweep();

 private:
  std::list<std::shared_ptr<Build>> builds_;  // Newest first.
};

}  // namespace dsec::e2b::templates
