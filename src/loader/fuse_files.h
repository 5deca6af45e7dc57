#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

namespace dsec::loader {

// A folder of read-only files that this process serves. It must never be destroyed.
// Safe from any thread.
class FuseFiles {
 public:
  // Bytes that stay valid as long as `owner` does.
  struct Piece {
    std::shared_ptr<const void> owner;
    std::string_view bytes;
  };
  // Called once, from any thread. No pieces mean EIO.
  using Reply = std::function<void(std::vector<Piece>)>;

  class File {
   public:
    virtual ~File() = default;
    virtual int64_t Size() const = 0;
    // Whether the kernel keeps its pages, so that it can be mapped.
    virtual bool Cached() const { return false; }
    // The range is within the file, and not empty. Must not wait for anything slow.
    virtual void Read(int64_t offset, int64_t size, Reply reply) = 0;
  };

  // Before anything is mounted on top of its files. `on_start` runs on a thread that lives until
  // no read can be served any more.
  static Result<FuseFiles*> Mount(const std::string& folder, std::function<void()> on_start);

  virtual ~FuseFiles() = default;
  // Returns its path. An id is above 1, and is used once.
  virtual std::string Add(int64_t id, std::shared_ptr<File> file) = 0;
  virtual void Remove(int64_t id) = 0;
};

}  // namespace dsec::loader
