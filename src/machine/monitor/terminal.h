#pragma once

#include <string>

#include "guest/poller.h"

namespace dsec::machine {

// The monitor's end of a socket that QEMU writes text to. It keeps the latest of that.
class Terminal {
 public:
  // Returns the other end. What has been kept stays.
  Result<Fd> Open();
  void Watch(guest::Poller& poller);
  // Takes all that has come.
  void Drain();

  // From `offset` on, which moves up to the oldest byte that is kept.
  std::string_view From(int64_t& offset) const;
  // The last few lines, printable.
  std::string Tail();
  Result<> Type(std::string_view bytes);

 private:
  Fd socket_;
  std::string kept_;
  int64_t dropped_ = 0;
  std::string unsent_;
};

}  // namespace dsec::machine
