#include "egress/tenant.h"

#include <netinet/in.h>

#include <array>

#include "base/sockets.h"
#include "egress/byte_reader.h"
#include "egress/inspector.h"
#include "egress/steering.h"
#include "model/egress.h"

namespace dsec::egress {
namespace {

constexpr size_t kLongestQuery = 1500;

// The socket's own end is the place that the sandbox asked for.
Target AskedOf(const Fd& accepted) {
  sockaddr_in local{};
  socklen_t size = sizeof local;
  getsockname(accepted.Get(), reinterpret_cast<sockaddr*>(&local), &size);
  return {.address = Address::OfFour(ntohl(local.sin_addr.s_addr)), .port = ntohs(local.sin_port)};
}

Failure NoRule() { return Fail(Code::kPermissionDenied, "no rule allows it"); }

std::string PlaceOf(const Policy::Permit& permit) {
  return permit.instead ? permit.instead->Text() : "";
}

}  // namespace

void Tenant::Connection::End() {
  attempt.Cancel();
  Reset(near);
  if (far) Reset(far->socket);
}

Tenant::Tenant(Loop& loop, Dialer& dialer, std::vector<Fd> outlets, Policy policy, OnFault on_fault)
    : loop_(loop),
      dialer_(dialer),
      listener_(loop, std::move(outlets.at(kListener))),
      name_server_(loop, std::move(outlets.at(kNameServer))),
      steering_(std::move(outlets.at(kSteering))),
      policy_(std::move(policy)),
      on_fault_(std::move(on_fault)) {}

void Tenant::Start() {
  loop_.Start("accept a sandbox's connections", AcceptAll(shared_from_this()));
  loop_.Start("answer a sandbox's look-ups", AnswerDatagrams(shared_from_this()));
}

void Tenant::SetPolicy(Policy policy) {
  policy_ = std::move(policy);
  for (Connection& connection : connections_) {
    if (connection.permit && !CheckStillAllowed(connection)) connection.End();
  }
}

void Tenant::Close() {
  open_ = false;
  listener_.Wake();
  name_server_.Wake();
  for (Connection& connection : connections_) connection.End();
}

Result<> Tenant::CheckStillAllowed(const Connection& connection) {
  const std::optional<Policy::Permit> permit = policy_.PermitFor(connection.target);
  if (!permit || connection.attempt.cancelled) return NoRule();
  if (connection.permit && PlaceOf(*permit) != PlaceOf(*connection.permit)) return NoRule();
  if (!connection.far || !connection.far->reached || permit->to_api) return {};
  return dialer_.Admit(*connection.far->reached, permit->by_service, *policy_.GetCharter());
}

void Tenant::Record(const Target& target, const Error& error, double since) {
  if (error.code == Code::kLimitExceeded) {
    AddEvent(events_, {"limit_hit", "max_connections", error.message});
    return;
  }
  const bool refused = error.code == Code::kPermissionDenied;
  AddEvent(events_,
           {refused ? "connection_refused" : "connection_failed", target.Text(), error.message});
  if (error.code == Code::kNetworkUnavailable) on_fault_(error, since);
}

std::string Tenant::Answer(std::string_view query) {
  return AnswerQuery(query, [this](const std::string& name) -> std::optional<Address> {
    if (policy_.Knows(name)) return stand_ins_.For(name);
    AddEvent(events_, {"lookup_refused", name, "no rule allows it"});
    return std::nullopt;
  });
}

Task<> Tenant::AnswerDatagrams([[maybe_unused]] Self self) {
  static std::array<char, kLongestQuery> query;
  while (open_) {
    sockaddr_in client{};
    socklen_t size = sizeof client;
    auto* address = reinterpret_cast<sockaddr*>(&client);
    const int fd = name_server_.Descriptor();
    const ssize_t count = recvfrom(fd, query.data(), query.size(), 0, address, &size);
    if (count < 0) {
      DSEC_CO_TRY(co_await name_server_.Wait(false));
      continue;
    }
    const std::string answer = Answer({query.data(), static_cast<size_t>(count)});
    if (!answer.empty()) sendto(fd, answer.data(), answer.size(), 0, address, size);
    co_await Sleep(0);  // A flood gets no more than its turn.
  }
  co_return Ok();
}

Task<> Tenant::AnswerStream(Socket& socket) {
  constexpr double kPatience = 10;
  std::string received;
  std::string piece(kLongestQuery, '\0');
  while (received.size() <= kLongestQuery) {
    co_await Sleep(0);
    ByteReader reader(received);
    const std::string_view query = reader.Counted(2);
    if (!reader.Whole()) {
      const Result<size_t> count = co_await socket.Read(piece, kPatience);
      if (!count || *count == 0) break;
      received.append(piece, 0, *count);
      continue;
    }
    std::string answer = Answer(query);
    answer.insert(0, {static_cast<char>(answer.size() >> 8), static_cast<char>(answer.size())});
    received.erase(0, received.size() - reader.Left());
    const Result<> sent = co_await socket.Write(answer, kPatience);
    if (!sent) break;
  }
  co_return Ok();
}

// Descriptors are handed out lowest first. The last of them are kept for sandboxes that hold few.
Result<> Tenant::MakeRoom(int descriptor) {
  constexpr int64_t kFew = 8;
  static const int64_t kCrowded = sysconf(_SC_OPEN_MAX) / 8 * 7;
  if (std::ssize(connections_) >= policy_.GetCharter()->max_connections) {
    return Fail(Code::kLimitExceeded, "a connection beyond network.max_connections was refused");
  }
  if (descriptor < kCrowded || std::ssize(connections_) < kFew) return {};
  return Fail(Code::kNetworkUnavailable, "the relay is short of file descriptors");
}

// How long the next connection must wait. Each keeps one of the node's ports for a minute after its
// end, and one sandbox must not be able to use them up.
double Tenant::TakeTurn() {
  constexpr double kPerSecond = 100;
  constexpr double kBurst = 1000;
  paid_until_ = std::max(paid_until_, SteadyTime() - (kBurst / kPerSecond)) + (1 / kPerSecond);
  return paid_until_ - SteadyTime();
}

Task<> Tenant::AcceptAll(Self self) {
  while (true) {
    DSEC_CO_LET(Fd fd, co_await Accept(listener_, open_));
    if (!fd) co_return Ok();
    Target target = AskedOf(fd);
    target.name = stand_ins_.NameOf(target.address);
    const Result<> room = MakeRoom(fd.Get());
    Socket near(loop_, std::move(fd));
    if (room) {
      connections_.push_front({std::move(near), std::move(target), {lookups_}});
      loop_.Start("relay a connection", Attend(self, connections_.begin()));
    } else {
      Record(target, room.error(), SteadyTime());
      Reset(near);
    }
    co_await Sleep(TakeTurn());
  }
}

Task<> Tenant::Attend([[maybe_unused]] Self self, Place connection) {
  Task<> work = connection->target.Host() == kSandboxAddress ? AnswerStream(connection->near)
                                                             : Relay(*connection);
  const Result<> relayed = co_await std::move(work);
  if (!relayed && !connection->attempt.cancelled) {
    Record(connection->target, relayed.error(), connection->began_at);
    connection->End();
  }
  connections_.erase(connection);
  co_return Ok();
}

Task<> Tenant::Relay(Connection& connection) {
  const Target& target = connection.target;
  if (target.name.empty() && StandIns::IsOne(target.address)) {
    co_return Fail(Code::kPermissionDenied,
                   "the address stands for no name; look the name up again");
  }
  const std::optional<Policy::Permit> permit = policy_.PermitFor(target);
  if (!permit) co_return NoRule();
  connection.permit = permit;
  const std::shared_ptr<const Charter> charter = policy_.GetCharter();
  DSEC_CO_LET(Dialer::Line line,
              co_await dialer_.Dial(target, *permit, charter, connection.attempt));
  Socket& far = connection.far.emplace(std::move(line)).socket;
  DSEC_CO_TRY(CheckStillAllowed(connection));
  Inspector inspector(target.name, target.port);
  Inspection inspect;
  if (!target.name.empty()) inspect = [&](std::string_view bytes) { return inspector.See(bytes); };
  co_return co_await Couple(loop_, connection.near, far, inspect);
}

}  // namespace dsec::egress
