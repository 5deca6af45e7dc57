#include "cluster/door.h"

#include "base/log.h"
#include "cluster/protocol.h"
#include "http/trace.h"

namespace dsec::cluster {
namespace {

bool Asks(const http::Request& request, std::string_view path) {
  return request.security == http::Security::kPeer && request.path == path;
}

// Whether another node might do what this one did not.
bool IsRefusal(Code code) {
  return code == Code::kOverloaded || code == Code::kUnavailable || code == Code::kUnsupported ||
         code == Code::kHostUnsupported || code == Code::kNodeExhausted;
}

// Under the id of the client's request. A refusal after which the gateway tries another node has
// failed nobody yet.
void NoteFailedCreate(http::Request request, const Message& question, const Message& answer) {
  const Result<> outcome = ErrorIn(answer);
  const Result<Caller> caller = DecodeCaller(question.View(Tag::kCaller));
  if (outcome || IsStaleView(outcome.error()) || !caller) return;
  request.id = caller->request_id;
  http::TraceOf(request).project = caller->project;
  if (answer.Has(Tag::kRefused) && !question.Has(Tag::kMayQueue)) {
    log::Info("create_refused", {{"request_id", request.id}, {"error", outcome.error().message}});
  } else {
    http::NoteError(request, outcome.error());
  }
}

}  // namespace

Door::Door(Directory& directory, Claims& claims, Reporter& reporter, Creator create,
           http::Handler& for_peers, http::Handler& for_others)
    : directory_(directory),
      claims_(claims),
      reporter_(reporter),
      create_(std::move(create)),
      for_peers_(for_peers),
      for_others_(for_others) {}

http::Handler& Door::HandlerOf(const http::Request& request) const {
  return request.security == http::Security::kPeer ? for_peers_ : for_others_;
}

http::Response Door::Refuse(const http::Request& request, const Error& error) {
  return HandlerOf(request).Refuse(request, error);
}

bool Door::IsUrgent(const http::Request& request) const {
  return Asks(request, kPromptPath) || HandlerOf(request).IsUrgent(request);
}

bool Door::Relieves(const http::Request& request) const {
  return HandlerOf(request).Relieves(request);
}

Task<> Door::Handle(http::Exchange& exchange) {
  const http::Request& request = exchange.Head();
  // It waited while this node stood still, and its sender has given it up.
  if (request.security == http::Security::kPeer && exchange.ClientGone()) {
    co_return Fail(Code::kInvalidArgument, "the peer no longer waits");
  }
  if (Asks(request, kPromptPath) || Asks(request, kCreatePath)) {
    co_return co_await Converse(exchange);
  }
  co_return co_await HandlerOf(request).Handle(exchange);
}

Task<> Door::Converse(http::Exchange& exchange) {
  http::Trace& trace = http::TraceOf(exchange.Head());
  trace.dialect = "cluster";
  trace.route = Asks(exchange.Head(), kCreatePath) ? kCreatePath : kPromptPath;
  std::string bytes;
  for (bool more = true; more;) {
    DSEC_CO_LET(const std::string piece, co_await exchange.Read());
    bytes += piece;
    more = !piece.empty();
  }
  DSEC_CO_LET(const Message question, Message::Parse(std::move(bytes)));
  const Result<Message> answer = co_await Answer(question);
  Message failure(Kind::kAnswer);
  const Message& said = answer ? *answer : AddError(failure, answer.error());
  if (question.Is(Kind::kCreate) && said.Has(Tag::kCode)) {
    NoteFailedCreate(exchange.Head(), question, said);
  }
  http::Response response{.body = said.Bytes()};
  co_return co_await exchange.Send(std::move(response));
}

Task<Message> Door::Answer(const Message& question) {
  DSEC_CO_TRY(co_await directory_.CatchUp(question.Int(Tag::kEpoch)));
  const int64_t epoch = directory_.Current()->epoch;
  if (question.Is(Kind::kReport)) co_return reporter_.Whole().AddInt(Tag::kEpoch, epoch);
  // Its sender may take a node for lost that is back, or have slept through a change of owner.
  if (question.Has(Tag::kEpoch) && question.Int(Tag::kEpoch) < epoch) co_return StaleView();
  if (question.Is(Kind::kClaim)) co_return co_await Decide(question);
  if (question.Is(Kind::kCreate)) co_return co_await Create(question);
  if (question.Is(Kind::kHandOver)) co_return co_await claims_.HandOver(question);
  if (!question.Is(Kind::kFindWorker)) {
    co_return Fail(Code::kUnavailable, "node " + reporter_.Node().Name() + " runs an older dsec");
  }
  Message answer(Kind::kAnswer);
  const std::optional<Caller> worker = reporter_.Node().FindWorker(question.View(Tag::kKey));
  if (worker) answer.Add(Tag::kCaller, EncodeCaller(*worker));
  co_return answer;
}

Task<Message> Door::Decide(const Message& question) {
  const Claims::Request request{question.Text(Tag::kKey),
                                {question.Text(Tag::kNode), question.Int(Tag::kRound)},
                                question.Has(Tag::kUnsent)};
  DSEC_CO_LET(const std::optional<Claim> claim, co_await claims_.Decide(request));
  Message answer(Kind::kAnswer);
  if (claim) answer.Add(Tag::kNode, claim->node).AddInt(Tag::kRound, claim->round);
  co_return answer;
}

Task<Message> Door::Create(const Message& question) {
  DSEC_CO_LET(const Caller caller, DecodeCaller(question.View(Tag::kCaller)));
  const Order order{caller, question.Text(Tag::kOpId), question.Text(Tag::kSpec),
                    question.Has(Tag::kMayQueue), ErrorIn(question)};
  const std::string key = CreateKey(caller, order.op_id);
  Result<std::string> sandbox =
      Fail(Code::kOverloaded, "node " + reporter_.Node().Name() + " had refused this create");
  const Claims::Attempt attempt = [&] { return Start(order, key, sandbox); };
  DSEC_CO_LET(const bool refused, co_await claims_.Host(key, question.Int(Tag::kRound),
                                                        question.Text(Tag::kNode), attempt));
  Message answer(Kind::kAnswer);
  if (sandbox) answer.Add(Tag::kSandbox, *sandbox);
  if (!sandbox) AddError(answer, sandbox.error()).AddFlag(Tag::kRefused, refused);
  reporter_.AddLoad(answer, caller.project);
  co_return answer;
}

Task<bool> Door::Start(Order order, std::string key, Result<std::string>& sandbox) {
  LocalNode& node = reporter_.Node();
  const auto tenure = [&] {
    const Member* self = directory_.Current()->FindMember(node.Name());
    return self != nullptr && !self->lost ? self->since : 0;
  };
  const int64_t before = tenure();
  sandbox = co_await create_(std::move(order));
  // The node was declared lost meanwhile, so the create may have gone elsewhere.
  if (sandbox && tenure() != before) {
    DSEC_CO_TRY(co_await node.Lose(node.Name() + key, LossOf(node.Name())));
    co_return Fail(Code::kUnavailable, "node " + node.Name() + " was out of reach");
  }
  co_return !sandbox && IsRefusal(sandbox.error().code);
}

}  // namespace dsec::cluster
