#pragma once

#include <optional>
#include <string>

#include "base/tar_output.h"
#include "workflow/build/spool.h"

// Between trees and tars. All of it blocks.
namespace dsec::build {

// Lists a tar, plain or compressed; nothing if it is not one. The entries point into `tar` where
// they can, and else into `spool`. A damaged one is kInvalidArgument.
Result<std::optional<Tree>> ReadTar(Content tar, Spool& spool);

// Gives a layer's tar a piece at a time, in the form that ImageService::Import takes. Names such as
// ".wh.x" stay ordinary, and directories that `layer` leaves out stay as they are.
class TarWriter {
 public:
  explicit TarWriter(const Tree& layer);

  // Empty at the end.
  Result<std::string> Next();

 private:
  Result<> Advance();
  Result<> WriteHeader(const std::string& path, const Entry& entry);
  Failure Complaint() const;

  const Tree& layer_;
  Tree::const_iterator next_;
  Content unwritten_;
  std::map<std::pair<int, int64_t>, std::string> first_names_;  // Of hard-linked contents.
  bool started_ = false;
  bool ended_ = false;
  TarOutput tar_;
};

}  // namespace dsec::build
