#include "http/server.h"

#include <sys/resource.h>

#include <algorithm>

#include "base/log.h"
#include "http/connection.h"
#include "metrics/catalog.h"

namespace dsec::http {
namespace {

// How long a connection on a spare descriptor may take to say what it wants.
constexpr double kSparePatience = 10;

// The kernel always hands out the lowest free descriptor, so an accepted socket's number tells how
// full the table is, whoever filled it. From the top, the table keeps room for the rest of the
// process, one descriptor for each request being served, and the spares. A connection on a spare
// gets one response and is closed, so that there is always a way to answer a newcomer.
struct DescriptorPlan {
  int64_t requests;
  int64_t reliefs;  // Their descriptors come from the room for the rest of the process.
  int64_t spares;
  int64_t first_spare;
};

DescriptorPlan PlanDescriptors(int64_t limit, int64_t max_requests) {
  const int64_t requests = std::min(max_requests, limit / 4);
  const int64_t spares = std::max<int64_t>(limit / 16, 2);
  const int64_t other_work = std::min<int64_t>(limit / 4, 1024);
  return {requests, std::max<int64_t>(other_work / 4, 1), spares,
          limit - other_work - requests - spares};
}

auto CountedIn(int64_t* count) {
  const auto leave = [](int64_t* counted) { --*counted; };
  return std::unique_ptr<int64_t, decltype(leave)>(count != nullptr ? &++*count : nullptr, leave);
}

Task<> HandleSafely(Handler& handler, Connection& connection) {
  const metrics::Counted counted(metrics::All().requests_in_flight);
  Result<> handled;
  try {
    handled = co_await handler.Handle(connection);
  } catch (const std::exception& exception) {
    handled = Fail(Code::kInternal, exception.what());
  }
  if (handled) co_return co_await connection.Finish();
  // If the rest of the process outgrew its room after all, a later try will find descriptors free.
  Error& error = handled.error();
  if (error.code == Code::kInternal && error.system_error == EMFILE) error.code = Code::kOverloaded;
  co_return handled;
}

}  // namespace

class Server::Clients : public std::enable_shared_from_this<Clients> {
 public:
  Clients(Loop& loop, Options options, DescriptorPlan plan)
      : loop_(loop),
        options_(std::move(options)),
        plan_(plan),
        gate_("a turn among the requests served at once (server.max_requests)", plan.requests,
              options_.max_queued),
        relief_gate_("a turn among the requests that end others", plan.reliefs,
                     options_.max_queued) {}

  Task<> AcceptAll(Listener& listener, Handler& handler, std::shared_ptr<const Tls> tls) {
    tls_ = std::move(tls);
    while (true) {
      while (spares_used_ >= plan_.spares) co_await spare_freed_.Wait();
      DSEC_CO_LET(Fd fd, co_await listener.Accept());
      const bool spare = fd.Get() >= plan_.first_spare;
      if (spare) ++spares_used_;
      loop_.Start("http_connection", Attend(shared_from_this(), handler, std::move(fd), spare));
    }
  }

 private:
  static Task<> Attend(std::shared_ptr<Clients> self, Handler& handler, Fd fd, bool spare) {
    const auto release = [](Clients* clients) {
      --clients->spares_used_;
      clients->spare_freed_.NotifyOne();
    };
    const std::unique_ptr<Clients, decltype(release)> held(spare ? self.get() : nullptr, release);
    Connection connection(self->loop_, std::move(fd), self->options_.stall_timeout);
    const double patience = spare ? kSparePatience : self->options_.idle_timeout;
    if (self->tls_) {
      const Result<> secured = co_await connection.AcceptTls(*self->tls_, patience);
      if (!secured) co_return Ok();
    }
    while (connection.IsReusable()) {
      const Result<bool> arrived = co_await connection.ReadHead(patience);
      if (arrived && !*arrived) co_return Ok();
      // While descriptors are short, every client is asked to give its own back.
      if (self->spares_used_ > 0) connection.CloseAfterResponse();
      Result<> served;
      if (arrived) {
        served = co_await self->Admit(handler, connection, spare);
      } else {
        served = Fail(arrived.error());
      }
      if (served || connection.HasResponded()) {
        if (!served) NoteError(connection.Head(), served.error());
        NoteEnd(connection.Head());
        if (served) continue;
        break;
      }
      Response refusal = handler.Refuse(connection.Head(), served.error());
      NoteError(connection.Head(), served.error());
      const Result<> refused = co_await connection.Send(std::move(refusal));
      NoteEnd(connection.Head());
      if (!refused) co_return Ok();
    }
    co_return co_await connection.Linger(spare ? kSparePatience : self->options_.stall_timeout);
  }

  Task<> Admit(Handler& handler, Connection& connection, bool spare) {
    if (handler.IsUrgent(connection.Head())) co_return co_await HandleSafely(handler, connection);
    if (handler.Relieves(connection.Head())) {
      const auto asking = CountedIn(&reliefs_asking_);
      connection.YieldIf([this] { return reliefs_asking_ > plan_.reliefs; });
      DSEC_CO_LET(const Gate::Pass pass, co_await relief_gate_.Enter(options_.queue_timeout));
      co_return co_await HandleSafely(handler, connection);
    }
    if (spare && IsShortOfSpares()) {
      co_return Fail(Code::kOverloaded, "the server is short of file descriptors");
    }
    const auto admitted = CountedIn(spare ? &spares_admitted_ : nullptr);
    const auto asking = CountedIn(&requests_asking_);
    connection.YieldIf([this] { return requests_asking_ > plan_.requests || IsShortOfSpares(); });
    DSEC_CO_LET(const Gate::Pass pass, co_await metrics::Enter(gate_, options_.queue_timeout,
                                                               metrics::All().queued_requests));
    co_return co_await HandleSafely(handler, connection);
  }

  // Half of the spares are never held for long, and so stay free for refusals and urgent work.
  bool IsShortOfSpares() const { return spares_admitted_ >= plan_.spares / 2; }

  Loop& loop_;
  Options options_;
  DescriptorPlan plan_;
  std::shared_ptr<const Tls> tls_;
  Gate gate_;
  Gate relief_gate_;
  int64_t requests_asking_ = 0;  // Those that have a turn or wait for one, like the next.
  int64_t reliefs_asking_ = 0;
  int64_t spares_used_ = 0;
  int64_t spares_admitted_ = 0;
  Condition spare_freed_;
};

Result<Server> Server::Listen(Loop& loop, const Options& options) {
  rlimit descriptors{};
  DSEC_TRY(Sys(getrlimit(RLIMIT_NOFILE, &descriptors), "read the limit on descriptors"));
  const auto limit = static_cast<int64_t>(descriptors.rlim_cur);
  const DescriptorPlan plan = PlanDescriptors(limit, options.max_requests);
  if (plan.requests < options.max_requests) {
    log::Warning("max_requests_lowered", {{"max_requests", plan.requests}, {"open_files", limit}});
  }
  DSEC_LET(auto listener, Listener::Open(loop, options.listen));
  return Server(std::move(listener), std::make_shared<Clients>(loop, options, plan));
}

Task<> Server::Serve(Handler& handler, std::shared_ptr<const Tls> tls) {
  return clients_->AcceptAll(*listener_, handler, std::move(tls));
}

}  // namespace dsec::http
