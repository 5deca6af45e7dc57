#include "egress/client.h"

#include <fcntl.h>

#include <mutex>

#include "egress/lifeline.h"
#include "egress/policy.h"
#include "egress/protocol.h"
#include "egress/steering.h"
#include "jail/plan.h"

namespace dsec::egress {
namespace {

constexpr double kRelayPatience = 20;

Message HelloFor(const Settings& settings, int control_port) {
  const NetworkSettings& network = settings.network;
  Message hello(Kind::kHello);
  hello
      .AddInt(Tag::kVersion, kVersion)
      // The last of the ids for sandboxes' owners, which none of them gets.
      .AddInt(Tag::kUser, settings.node.first_uid + jail::Identity::kOwnIds - 1)
      .Add(Tag::kProxy, network.proxy)
      .AddInt(Tag::kMaxConnections, network.max_connections)
      .AddSeconds(Tag::kConnectTimeout, network.connect_timeout)
      .AddInt(Tag::kControlPort, control_port);
  for (const std::string& range : network.open) hello.Add(Tag::kOpen, range);
  for (const auto& [name, service] : settings.services) {
    Message entry(Kind::kHello);
    entry.Add(Tag::kId, name).Add(Tag::kAddress, service.address);
    for (const std::string& rule : service.hosts) entry.Add(Tag::kRule, rule);
    hello.Add(Tag::kService, entry.Bytes());
  }
  return hello;
}

Result<Message> Exchange(const std::optional<Fd>& socket, const Message& request,
                         const std::vector<int>& fds = {}) {
  Failure silent = Fail(Code::kUnavailable, "the network relay did not answer");
  if (!socket || !jail::SendParcel(socket->Get(), request, fds)) return silent;
  Result<jail::Parcel> answer = jail::ReceiveParcel(socket->Get());
  if (!answer) return silent;
  if (answer->message.Is(Reply::kError)) return Fail(ErrorInReply(answer->message));
  return std::move(answer->message);
}

class RelayClient : public Egress {
 public:
  RelayClient(std::string data_dir, Charter charter, Message hello, Fd host_mounts)
      : data_dir_(std::move(data_dir)),
        charter_(std::move(charter)),
        hello_(std::move(hello)),
        host_mounts_(std::move(host_mounts)) {}

  Result<> Check(const std::vector<std::string>& rules) const override {
    return Policy::Check(rules, charter_);
  }

  Result<> Apply(const std::string& id, int network_namespace,
                 const std::vector<std::string>& rules) override {
    DSEC_TRY(EnsureRunning());
    Message request(Kind::kApply);
    request.Add(Tag::kId, id);
    for (const std::string& rule : rules) request.Add(Tag::kRule, rule);
    const Result<Message> changed = Ask(request);
    if (changed) return {};
    if (changed.error().code != Code::kNotFound) return Fail(changed.error());
    if (rules.empty()) return {};
    DSEC_LET(const std::vector<Fd> outlets, OpenOutlets(network_namespace));
    DSEC_TRY(Ask(request,
                 {outlets[kListener].Get(), outlets[kNameServer].Get(), outlets[kSteering].Get()}));
    return {};
  }

  Result<SecurityEvents> Events(const std::string& id, bool forget) override {
    SecurityEvents events;
    const Result<Message> answer =
        Ask(Message(Kind::kEvents).Add(Tag::kId, id).AddFlag(Tag::kForget, forget));
    const bool running = lifeline_.Holds();
    if (forget) lifeline_.Forget(id);
    if (!answer) return running ? Result<SecurityEvents>(Fail(answer.error())) : events;
    const std::vector<std::string> texts = answer->Texts(Tag::kEvent);
    const std::vector<int64_t> numbers = answer->Ints(Tag::kNumber);
    const auto time = [&](size_t i) { return static_cast<double>(numbers[i]) / kMicroseconds; };
    for (size_t i = 0; i + 2 < std::min(texts.size(), numbers.size()); i += 3) {
      events.push_back(
          {texts[i], texts[i + 1], texts[i + 2], numbers[i], time(i + 1), time(i + 2)});
    }
    return events;
  }

  Result<> KeepOnly(const std::set<std::string>& ids) override {
    Message request(Kind::kKeepOnly);
    for (const std::string& id : ids) request.Add(Tag::kId, id);
    if (Greet() && Ask(request)) return {};
    // None was left running, or one that is of no use.
    lifeline_.Cut();
    return kRelay.Stop(data_dir_);
  }

  double LostAt() override { return lifeline_.LostAt(); }

  Result<> CheckDuring(const std::string& id, double begin, double end) override {
    return lifeline_.CheckDuring(id, begin, end);
  }

  Result<> Close() override {
    if (!lifeline_.Holds()) return {};
    DSEC_LET(const Message count, Ask(Message(Kind::kCount)));
    return count.Int(Tag::kNumber) == 0 ? kRelay.Stop(data_dir_) : Ok();
  }

 private:
  Result<Message> Ask(const Message& request, const std::vector<int>& fds = {}) const {
    DSEC_LET(const std::optional<Fd> socket, kRelay.Connect(data_dir_, kRelayPatience));
    return Exchange(socket, request, fds);
  }

  Result<> Greet() {
    DSEC_LET(std::optional<Fd> socket, kRelay.Connect(data_dir_, kRelayPatience));
    DSEC_TRY(Exchange(socket, hello_));
    lifeline_.Attach(std::move(socket).value_or(Fd()));
    return {};
  }

  Result<> EnsureRunning() {
    const std::scoped_lock lock(starting_);
    if (lifeline_.Holds() || (!lifeline_.WentSilent() && Greet())) return {};
    DSEC_TRY(kRelay.Start(data_dir_, host_mounts_.Get()));
    return Greet();
  }

  const std::string data_dir_;
  const Charter charter_;
  const Message hello_;
  const Fd host_mounts_;
  std::mutex starting_;
  Lifeline lifeline_;
};

}  // namespace

Result<std::unique_ptr<Egress>> OpenEgress(const Settings& settings, const std::string& listening,
                                           int host_mounts) {
  DSEC_LET(const Target control, ParseTarget(listening));
  Settings whole = settings;
  whole.services[std::string(kApiRule.substr(kApiRule.find(':') + 1))] = {
      {std::string(kApiHost) + ":80"}, listening};
  DSEC_LET(Charter charter, Charter::From(whole.network, whole.services, control.port));
  DSEC_LET(Fd mounts, SysFd(fcntl(host_mounts, F_DUPFD_CLOEXEC, 0), "keep the host's mounts"));
  return std::make_unique<RelayClient>(settings.server.data_dir, std::move(charter),
                                       HelloFor(whole, control.port), std::move(mounts));
}

}  // namespace dsec::egress
