#include "machine/monitor/monitor.h"

#include <sys/socket.h>

#include <algorithm>
#include <list>

#include "base/clock.h"
#include "guest/start.h"
#include "jail/plan.h"
#include "machine/monitor/conversation.h"
#include "machine/monitor/desktop.h"
#include "machine/monitor/machine.h"
#include "machine/monitor/tunnel.h"

namespace dsec::machine {
namespace {

using guest::Connection;
using wire::Kind;
using wire::Tag;
using Node = std::shared_ptr<Connection>;

class Monitor {
 public:
  Monitor(guest::Holdings& held, const Message& order, std::vector<Fd> fds)
      : held_(held),
        machine_(held.sandbox, order, std::move(fds), [this] { OnReset(); }),
        runs_(held.sandbox.meter),
        context_{runs_, held.sandbox.meter, order.Int(Order::kMaxOutput),
                 order.Seconds(Order::kStallShare)} {}

  Result<> Start() { return machine_.Start(); }

  Result<> Serve() {
    while (true) {
      guest::Poller poller;
      Result<> alive = machine_.Listen();
      if (alive) alive = Dispatch();
      if (!alive) {
        for (const Waiter& waiter : waiters_) waiter.node->Send(wire::Encode(alive));
        return alive;
      }
      AnswerWaiters(poller);
      Converse(poller);
      runs_.Advance(poller);
      for (Client& client : clients_) client.node->Watch(poller, true);
      machine_.Watch(poller);
      held_.sandbox.forbidden.Watch(poller);
      poller.Watch(held_.listener, POLLIN, [this] { Accept(); });
      poller.Wait();
    }
  }

 private:
  // A connection that the monitor itself answers, or that has not said what it wants.
  struct Client {
    Node node;
    bool holds = false;  // The machine is stopped for it.
  };
  struct Waiter {
    Node node;
    guest::Meter::Reading since;
    double patience = 0;
  };

  void Accept() {
    Fd socket(accept4(held_.listener.Get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
    if (socket) clients_.push_back({std::make_shared<Connection>(std::move(socket))});
  }

  Result<> Dispatch() {
    for (Client& client : clients_) {
      if (const std::optional<Message> request = client.node->Next())
        DSEC_TRY(Handle(client, *request));
    }
    clients_.remove_if([](const Client& client) { return !client.node || !client.node->Open(); });
    return ContinueIfFree();
  }

  Result<> ContinueIfFree() {
    return paused_ || std::ranges::any_of(clients_, &Client::holds) ? Ok() : machine_.Continue();
  }

  // Fails only if the machine is lost. It takes the client's connection if the guest is to answer.
  Result<> Handle(Client& client, const Message& request) {
    Connection& node = *client.node;
    switch (request.Kind<Kind>()) {
      case Kind::kConfigure:
        Configure(request);
        node.Send(context_.status);
        return {};
      case Kind::kPause:
      case Kind::kResume:
        paused_ = request.Is(Kind::kPause);
        DSEC_TRY(paused_ ? machine_.Stop(false) : ContinueIfFree());
        node.Send(Message(Kind::kOk));
        return {};
      case Kind::kHibernate:
        node.Send(wire::Encode(paused_ && !std::ranges::any_of(clients_, &Client::holds)
                                   ? machine_.Hibernate()
                                   : Ok()));
        return {};
      case Kind::kFreeze:
        return Freeze(client, request.Has(Tag::kWithMemory));
      case Kind::kAwaitLaunch:
        waiters_.push_back({client.node, context_.meter.Read(), request.Seconds(Tag::kTimeout)});
        return {};
      case Kind::kScreenshot:
      case Kind::kPress:
      case Kind::kReadConsole:
      case Kind::kWriteConsole:
        if (const Result<> served = UseDevices(node, request); !served)
          node.Send(wire::Encode(served));
        return {};
      case Kind::kConnectTo:
      case Kind::kListenAt:
      case Kind::kAcceptAt:
        tunnels_.emplace_back(std::move(client.node), request);
        return {};
      default:
        PassOn(client, request);
        return {};
    }
  }

  void PassOn(Client& client, const Message& request) {
    const bool may_be_busy = machine_.Ready() && !machine_.Stopped() && runs_.ForegroundRunning();
    if (request.Is(Kind::kStatus) && !may_be_busy) return client.node->Send(context_.status);
    if (request.Is(Kind::kOpenShell)) shells_.try_emplace(request.Text(Tag::kId), request);
    if (request.Is(Kind::kCloseShell)) shells_.erase(request.Text(Tag::kId));
    conversations_.emplace_back(context_, std::move(client.node), request);
  }

  void Configure(const Message& request) {
    configuration_ = request;
    context_.status = Message(Kind::kOk).AddInt(Tag::kVersion, wire::kVersion);
    for (const std::string_view secret : request.All(Tag::kSecret))
      context_.status.Add(Tag::kSecret, secret);
    conversations_.emplace_front(context_, nullptr, request);
  }

  // The next guest is given what the last one had.
  void OnReset() {
    runs_.LoseAll();
    for (Conversation& conversation : conversations_) {
      if (conversation.Begun()) conversation.Interrupt();
    }
    for (const auto& [id, shell] : shells_) conversations_.emplace_front(context_, nullptr, shell);
    if (configuration_) conversations_.emplace_front(context_, nullptr, *configuration_);
  }

  Result<> Freeze(Client& client, bool with_memory) {
    // One that was stopped without being flushed runs for just that long.
    if (!std::ranges::any_of(clients_, &Client::holds)) DSEC_TRY(machine_.Continue());
    client.holds = true;
    const guest::Meter::Reading asked = context_.meter.Read();
    DSEC_TRY(machine_.Stop(true));
    if (!machine_.Quiet() && runs_.StallSince(asked) > context_.max_stall_share) {
      client.node->Send(wire::Encode(Error{
          Code::kStalled, "the machine did not write out its files in time, on a crowded node"}));
      return {};
    }
    client.node->Send(wire::Encode(with_memory ? machine_.Save() : Ok()));
    return {};
  }

  Result<> UseDevices(Connection& node, const Message& request) {
    Qemu& qemu = machine_.Hardware();
    if (request.Is(Kind::kReadConsole)) {
      int64_t offset = request.Int(Tag::kOffset);
      const std::string_view bytes = qemu.Console().From(offset);
      node.Send(Message(Kind::kOutput).AddInt(Tag::kOffset, offset).Add(Tag::kBytes, bytes));
      return {};
    }
    const bool is_input = !request.Is(Kind::kScreenshot);
    if (is_input && machine_.Wreck()) return Fail(*machine_.Wreck());
    if (qemu.Control() == nullptr || (is_input && machine_.Stopped())) {
      return Fail(Code::kUnavailable, "the machine was stopped meanwhile");
    }
    if (request.Is(Kind::kWriteConsole)) DSEC_TRY(qemu.Console().Type(request.View(Tag::kBytes)));
    if (request.Is(Kind::kPress)) DSEC_TRY(Press(qemu, request));
    DSEC_LET(const std::string picture, is_input ? std::string() : TakeScreenshot(qemu));
    for (size_t at = 0; at < picture.size(); at += wire::kChunkSize) {
      node.Send(Message(Kind::kData)
                    .Add(Tag::kBytes, std::string_view(picture).substr(at, wire::kChunkSize)));
    }
    node.Send(Message(Kind::kOk));
    return {};
  }

  // Only the time for which the host let the machine run counts.
  void AnswerWaiters(guest::Poller& poller) {
    waiters_.remove_if([&](const Waiter& waiter) {
      const double used =
          (context_.meter.Now() - waiter.since.time) * (1 - runs_.StallSince(waiter.since));
      if (const std::optional<Error>& wreck = machine_.Wreck()) {
        waiter.node->Send(wire::Encode(*wreck));
      } else if (machine_.Ready()) {
        waiter.node->Send(Message(Kind::kOk));
      } else if (used >= waiter.patience) {
        const Code code = machine_.Tainted() ? Code::kSandboxBroken : Code::kInternal;
        waiter.node->Send(
            wire::Encode(machine_.Describe(code, "the machine did not start in time")));
      } else {
        poller.WakeAt(SteadyTime() + (waiter.patience - used));
        return false;
      }
      return true;
    });
  }

  void Converse(guest::Poller& poller) {
    static const Error kNoAgent{Code::kUnsupported,
                                "the disk's system has not started dsec's agent, so it takes no "
                                "commands; use its screen or its console"};
    // Nothing overtakes the guest's configuration.
    bool open = machine_.Ready();
    for (Conversation& conversation : conversations_) {
      if (machine_.Wreck()) conversation.Refuse(*machine_.Wreck());
      if (open && !conversation.Begun() && !conversation.Answered())
        conversation.Begin(machine_.Line());
      conversation.ExcuseWaitWith(machine_.HasHadAgent() ? nullptr : &kNoAgent);
      conversation.Advance(poller);
      open = open && (conversation.Answered() || !conversation.Request().Is(Kind::kConfigure));
    }
    // What is done watches nothing, so the poller holds no reference to it.
    conversations_.remove_if([](const Conversation& one) { return one.Done(); });
    for (Tunnel& tunnel : tunnels_) tunnel.Advance(machine_, poller);
    tunnels_.remove_if([](const Tunnel& one) { return one.Done(); });
  }

  guest::Holdings& held_;
  Machine machine_;
  Runs runs_;
  Conversation::Context context_;
  std::list<Client> clients_;
  std::list<Waiter> waiters_;
  std::list<Conversation> conversations_;
  std::list<Tunnel> tunnels_;
  std::optional<Message> configuration_;
  std::map<std::string, Message> shells_;  // How each was opened.
  bool paused_ = false;
};

}  // namespace

Result<> RunMonitor(std::span<char*> roles) {
  DSEC_LET(guest::Descriptors descriptors, guest::Arrive("dsec-monitor", roles));
  DSEC_LET(guest::Holdings held, guest::TakeHold(std::move(descriptors)));
  pollfd first{.fd = held.listener.Get(), .events = POLLIN};
  DSEC_TRY(Sys(poll(&first, 1, -1), "wait for the server"));
  DSEC_LET(Fd server,
           SysFd(accept4(first.fd, nullptr, nullptr, SOCK_CLOEXEC), "accept the server"));
  DSEC_LET(jail::Parcel order, jail::ReceiveParcel(server.Get()));
  Monitor monitor(held, order.message, std::move(order.fds));
  const Result<> started = monitor.Start();
  DSEC_TRY(jail::SendParcel(server.Get(), wire::Encode(started), {}));
  server.Reset();
  return started ? monitor.Serve() : started;
}

}  // namespace dsec::machine
