#pragma once

#include <map>
#include <memory>

#include "base/message.h"
#include "guest/sandbox.h"
#include "machine/monitor/qmp.h"
#include "machine/monitor/terminal.h"

namespace dsec::machine {

// A machine's QEMU, or its saved state while it has none. All of it blocks.
class Qemu {
 public:
  // `fds` go with the order's places.
  Qemu(guest::Sandbox& jail, const Message& order, std::vector<Fd> fds);

  // Boots, or loads the order's state or else the one that was saved. Leaves the machine stopped,
  // and returns its line.
  Result<Fd> Start();
  Result<> Stop();
  Result<> Continue();
  // Of a stopped machine.
  Result<> Save();
  // Of a saved one.
  Result<> Quit();

  // Null while there is no process.
  Qmp* Control() { return qmp_.get(); }
  bool Restored() const { return restored_; }
  Terminal& Console() { return console_; }
  // For a process that has hung up: how it ended, and what it last complained of.
  std::string Obituary();
  int Screen() const { return screen_.Get(); }
  void Watch(guest::Poller& poller);

 private:
  std::vector<std::string> Arguments(bool restore) const;
  Result<> Spawn(const std::vector<std::string>& arguments, std::vector<int> fds);
  Result<> Load(bool restore);

  guest::Sandbox& jail_;
  const Message& order_;
  std::map<int, Fd> files_;  // By place.
  Fd screen_;
  std::shared_ptr<guest::Group> group_;
  pid_t pid_ = 0;
  std::unique_ptr<Qmp> qmp_;
  Terminal console_;
  Terminal errors_;
  bool restored_ = false;
  bool saved_ = false;  // And it has not run since.
};

}  // namespace dsec::machine
