#pragma once

#include <list>
#include <memory>

#include "node/link.h"

namespace dsec::node {

// The only ways from a grader to the sandbox with the agent's files, its subject: dsec-subject, and
// some ports of its loopback. Nothing leads back.
class BlackBox : public std::enable_shared_from_this<BlackBox> {
 public:
  BlackBox(const Use& subject, std::unique_ptr<LayerGuard> guard)
      : subject_(subject), guard_(std::move(guard)) {}

  // The ways stay open until the result is dropped.
  static Task<std::shared_ptr<BlackBox>> Open(Use grader, Use subject, std::vector<int> ports);

  // The grader cannot tell what the platform did to the subject from what the agent's program did.
  // This fails if the platform may have changed how the grader's command ended.
  Task<> Audit(const CommandResult& graded);

 private:
  struct Caller;

  Task<> Listen(std::shared_ptr<BlackBox> self, Socket& listener, int port);
  Task<> ListenInMachine(std::shared_ptr<BlackBox> self, std::shared_ptr<Sandbox> grader, int port);
  void Take(Socket socket, int port);
  Task<> Forward(std::shared_ptr<BlackBox> self, Socket near, int port);
  Task<> Serve(std::shared_ptr<BlackBox> self, std::shared_ptr<Caller> caller);
  Task<> RunFor(std::shared_ptr<Caller> caller);
  Task<> Feed(std::shared_ptr<BlackBox> self, std::shared_ptr<Caller> caller, std::string process);
  void Note(const Error& error);

  Use subject_;
  std::unique_ptr<LayerGuard> guard_;
  std::list<Socket> listeners_;
  bool open_ = true;
  int connections_ = 0;
  Condition fewer_;
  Result<> fault_;  // The first of the platform's.
  double stalled_ = 0;
};

}  // namespace dsec::node
