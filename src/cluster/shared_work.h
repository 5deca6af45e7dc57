#pragma once

#include <functional>
#include <memory>

#include "base/loop.h"

namespace dsec::cluster {

// Work that many may ask for at once, and that runs once for all who wait.
class SharedWork {
 public:
  explicit SharedWork(std::function<Task<>()> work) : work_(std::move(work)) {}

  // The outcome of a run that began after this call.
  Task<> Run() {
    const int64_t wanted = started_ + 1;
    while (ended_ < wanted) {
      if (started_ > ended_) {
        co_await changed_.Wait();
        continue;
      }
      ++started_;
      const std::unique_ptr<SharedWork, void (*)(SharedWork*)> running(this, End);
      outcome_ = co_await work_();
    }
    co_return outcome_;
  }

 private:
  static void End(SharedWork* work) {
    work->ended_ = work->started_;
    work->changed_.NotifyAll();
  }

  std::function<Task<>()> work_;
  int64_t started_ = 0;
  int64_t ended_ = 0;
  Result<> outcome_;
  Condition changed_;
};

}  // namespace dsec::cluster
