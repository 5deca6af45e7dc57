#pragma once

#include <algorithm>
#include <deque>
#include <string>
#include <vector>

#include "base/message.h"
#include "model/local_node.h"
#include "model/settings.h"

namespace dsec::cluster {

inline constexpr const char* kReportKind = "report";  // A kind of record, under a node's lease.

// What a node offers. It changes only with a restart.
struct Offer {
  std::string version;
  std::vector<std::string> backends;
  StringMap labels;
  bool overflow = false;
  Limits capacity{0, 0, 0, 0};
  Limits defaults;
  int64_t max_sandboxes = 1;
};

// All that a node has said of itself. Reports reach a gateway by two ways, and out of order.
class Standing {
 public:
  // Takes what is newer than it has. True if that is from another start of the node.
  bool Update(const Message& report);

  bool IsKnown() const { return !offer.version.empty(); }
  // The sum over a project and those beneath.
  Holding Within(std::string_view project) const;
  bool HasRun(int64_t image) const { return std::ranges::binary_search(images_, image); }

  Offer offer;
  NodeLoad load;

 private:
  struct Counted {
    Holding holding;
    int64_t serial = 0;
  };

  std::string run_;
  int64_t load_serial_ = 0;
  int64_t whole_serial_ = 0;
  std::map<std::string, Counted> projects_;
  std::vector<int64_t> images_;  // Sorted.
};

// What stands for an image or a layer in reports.
int64_t ImageMark(const std::string& project, const std::string& name);

// Makes this node's reports.
class Reporter {
 public:
  Reporter(LocalNode& node, std::vector<std::string> backends, const Settings& settings);

  LocalNode& Node() const { return node_; }
  const Offer& Offered() const { return offer_; }
  // Tells this start of the server from any other.
  const std::string& Run() const { return run_; }

  void NoteStart(const std::string& project, const SandboxSpec& spec);
  Message Whole();
  // Only the load, and one project's holding.
  void AddLoad(Message& message, const std::string& project);

 private:
  void AddSerialAndLoad(Message& message);

  LocalNode& node_;
  Offer offer_;
  std::string run_;
  int64_t serial_ = 0;
  std::deque<int64_t> images_;  // The latest last.
};

}  // namespace dsec::cluster
