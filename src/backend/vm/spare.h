#pragma once

#include <optional>
#include <string>

#include "backend/vm/foundry.h"
#include "base/loop.h"
#include "model/backend.h"

namespace dsec::vm {

// At most one machine that is started before it is asked for, once several in a row were alike.
// Nothing of its image has run in it. It is removed if nobody takes it soon.
class Spare {
 public:
  // It starts and removes machines on `background`. All three must outlive it.
  Spare(Loop& loop, Foundry& foundry, Workers& background)
      : loop_(loop), foundry_(foundry), background_(background) {}

  // The cell of a machine that is just what the plan asks for, or nothing. `checker` asks it
  // whether it still runs.
  boost::asio::awaitable<std::string> Take(const Backend::Plan& plan, const MountedLayers& layers,
                                           Workers& checker);
  // The next is started only once none of these has been held for a moment.
  std::shared_ptr<void> HoldOff();
  // After each machine that has started, or was taken.
  void Note(const Backend::Plan& plan, const MountedLayers& layers);
  boost::asio::awaitable<void> Close();

 private:
  struct Machine {
    Backend::Plan plan;
    MountedLayers layers;
    std::string cell;
    double started_at = 0;
  };

  void DropWish();
  Task<> Tend();
  Task<> Start(Machine machine);
  Task<> Remove(Machine machine);

  Loop& loop_;
  Foundry& foundry_;
  Workers& background_;
  Backend::Plan last_;
  int alike_ = 0;  // How many in a row were like it.
  std::optional<Machine> wanted_;
  std::optional<Machine> ready_;
  int holds_ = 0;
  double calm_at_ = 0;
  bool tending_ = false;
  bool closing_ = false;
  Condition changed_;
};

}  // namespace dsec::vm
