#pragma once

#include <list>
#include <memory>

#include "guest/commands.h"
#include "guest/freezer.h"

namespace dsec::guest {

// PID 1 of a sandbox: one thread that takes requests, and reaps whatever ends.
class Guest {
 public:
  // `child_signals` is a signalfd for SIGCHLD.
  Guest(Sandbox& sandbox, Fd listener, Fd child_signals)
      : sandbox_(sandbox),
        listener_(std::move(listener)),
        child_signals_(std::move(child_signals)),
        commands_(sandbox),
        freezer_(sandbox) {}

  [[noreturn]] void Serve();

 private:
  struct Client {
    std::shared_ptr<Connection> connection;
    std::optional<Commands::Delivery> delivery;
    bool held = false;        // The delivery waited for room.
    pid_t helper = 0;         // The child that has taken the connection over.
    double kill_at = kNever;  // Set once the node has hung up on the helper.
    bool finished = false;
  };

  void Accept();
  void Reap();
  void Rest(Poller& poller);
  void Read(Client& client);
  void Watch(Client& client, Poller& poller);
  Result<> Handle(Client& client, const Message& request);
  void Configure(const Message& request);
  Message Status() const;

  Sandbox& sandbox_;
  Fd listener_;
  Fd child_signals_;
  Commands commands_;
  Freezer freezer_;
  std::list<Client> clients_;
  double accept_at_ = 0;
  double rest_at_ = kNever;
};

}  // namespace dsec::guest
