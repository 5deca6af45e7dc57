#pragma once

#include <memory>
#include <optional>

#include "model/byte_source.h"
#include "node/sandbox.h"
#include "wire/protocol.h"

namespace dsec::node {

using wire::Kind;
using wire::Tag;

// For an answer that involves no workload. Generous, because a busy node is slow to schedule.
inline constexpr double kGuestPatience = 120;

// One operation's connection to a guest. When it breaks, the error says why: the sandbox was
// stopped, it is lost, or the workload killed the operation. Once a read of the sandbox's layers
// has failed, it fails as kLayerUnavailable. The sandbox must outlive it.
class Link {
 public:
  // Connects and sends the request.
  static Task<std::unique_ptr<Link>> Open(Sandbox& sandbox, const Message& request);
  // For a request with one answer.
  static Task<Message> Ask(Sandbox& sandbox, const Message& request,
                           double seconds = kGuestPatience);

  // False if the guest has hung up; Receive then says why.
  Task<bool> Send(const Message& message) { return Write(message.Bytes()); }
  // Empty after `seconds` of silence. A kError is returned like any other message. The answer
  // to a command that ran is left for Judge to check, so that the verdict can be stored.
  Task<std::optional<Message>> Poll(double seconds) { return Listen(seconds, true); }
  // The same, but time for which the sandbox is paused does not count.
  Task<std::optional<Message>> Await(double seconds);
  // Likewise. Silence and a kError are both failures.
  Task<Message> Receive(double seconds = kGuestPatience);

  // Sends `source` as kData, and returns the answer.
  Task<> Upload(ByteSource& source, double seconds);

  // Tells a monitor that has said kOk to begin with the plain bytes, and leaves the link spent.
  Task<Socket> GoPlain();

  // Await then fails once the sandbox is paused and this says true. It must outlive the link.
  void GiveUpIf(const std::function<bool()>& caller_gone) { caller_gone_ = &caller_gone; }

  Sandbox& Box() { return sandbox_; }
  // Null if the request does not depend on what the sandbox reads.
  LayerGuard* Guard() { return guard_.get(); }

 private:
  Link(Sandbox& sandbox, Fd socket, bool in_child);
  static Task<std::unique_ptr<Link>> Connect(Sandbox& sandbox, bool in_child);
  Task<bool> Write(std::string_view bytes);
  Task<std::optional<Message>> Read(double seconds);
  // Silence is a reason to check the layers only if it is `final`.
  Task<std::optional<Message>> Listen(double seconds, bool final);
  Task<> Diagnose();

  Sandbox& sandbox_;
  Socket socket_;
  bool in_child_;  // A child of the guest answers, which the workload can kill.
  std::unique_ptr<LayerGuard> guard_;
  const std::function<bool()>* caller_gone_ = nullptr;
  bool starts_ = false;
  bool freezes_ = false;  // A pause holds its answer up.
  MessageReader inbox_;
};

Failure Silent(double seconds);
Failure Unexpected();
Failure KilledByHost();
// The guest's `error`, unless it blames the workload for what the node may have run out of.
Failure Blame(Host& host, Error error);

// Loads the secrets from the guest if this server has not seen them yet.
Task<const StringMap*> SecretsOf(Sandbox& sandbox);

void AddVariables(Message& message, Tag tag, const StringMap& variables);

}  // namespace dsec::node
