#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "jail/plan.h"
#include "loader/board.h"
#include "model/settings.h"

namespace dsec::loader {

// The server's side of protocol.h, for one data process. Blocks; safe from any thread.
class Client {
 public:
  struct Layer {
    std::string digest;
    int64_t id = 0;
    const Cell* cell = nullptr;
    Fd tree;  // A detached mount.
  };
  using Adopt = std::function<Result<>(const std::shared_ptr<Client>&, Layer)>;

  // Gives the process these settings, and `adopt` the layers that it has mounted, oldest first.
  // Null if none is running.
  static Result<std::shared_ptr<Client>> Greet(const std::string& data_dir,
                                               const StoreSettings& settings, const Adopt& adopt);

  // With `only_cached`, it fails unless the store will not be needed.
  Result<Layer> Mount(const std::string& digest, double patience, bool only_cached);
  Result<FlatLayer> OpenFlat(int64_t id);
  Result<> Unmount(int64_t id);
  Result<> Prefetch(const std::vector<std::string>& digests,
                    const LayerMounts::PrefetchProgress& progress);

  // These two do not block.
  bool Alive();
  const Pulse& Heartbeat() const { return board_->pulse; }
  const Counters& Counts() const { return board_->counters; }

 private:
  Client(std::string data_dir, double deadline)
      : data_dir_(std::move(data_dir)), deadline_(deadline) {}
  Result<Fd> Send(const Message& request, double patience);
  Result<Layer> ToLayer(jail::Parcel parcel) const;

  const std::string data_dir_;
  const double deadline_;
  std::shared_ptr<Board> board_;
  std::mutex mutex_;
};

}  // namespace dsec::loader
