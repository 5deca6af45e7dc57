#include "api/gateway/inquiry.h"

#include <boost/json/parse.hpp>

#include "api/gateway/relay.h"
#include "base/fan_out.h"
#include "base/text.h"
#include "http/trace.h"

namespace dsec::gateway {
namespace {

namespace json = boost::json;

Task<bool> KeepAnswer(Task<json::object> asking, Answers& answers, Result<>& outcome) {
  Result<json::object> answer = co_await std::move(asking);
  if (answer) answers.push_back(std::move(*answer));
  if (!answer && outcome) outcome = Fail(answer.error());
  co_return true;
}

Task<bool> TakeOrMiss(std::shared_ptr<cluster::Peer> peer, Inquiry inquiry, const Taker& take,
                      Absence& absence) {
  constexpr double kPatienceInDoubt = 0.5;
  if (peer->IsSuspect() || !peer->leased) inquiry.patience = kPatienceInDoubt;
  Result<json::object> answer = co_await Inquire(peer, inquiry);
  if (answer) {
    take(std::move(*answer));
  } else {
    absence.nodes.emplace_back(peer->Name());
    absence.failure = answer.error();
  }
  co_return true;
}

}  // namespace

Task<json::object> Inquire(std::shared_ptr<cluster::Peer> peer, const Inquiry& inquiry) {
  DSEC_CO_LET(const http::Client::Loan trip, co_await peer->Connect(inquiry.patience));
  co_return co_await Inquire(*peer, *trip, inquiry);
}

Task<json::object> Inquire(cluster::Peer& peer, http::Trip& trip, const Inquiry& inquiry) {
  const Passage passage{inquiry.caller, peer, trip};
  const http::Patience patience = peer.Vigil(inquiry.patience);
  std::string head = passage.Begin(inquiry.method, inquiry.target).append(http::kInquiryLine);
  const Result<std::string> text = co_await trip.Fetch(std::move(head), inquiry.body, patience);
  if (!text) co_return peer.Unreachable(text.error());
  peer.NoteAnswer();
  const std::string_view lines = Trim(*text);
  json::error_code malformed;
  json::value answer = json::parse(lines.substr(lines.rfind('\n') + 1), malformed);
  if (!answer.is_object()) co_return Fail(Code::kInternal, "node " + peer.Name() + " sent no JSON");
  const json::value* error = answer.get_object().if_contains("error");
  if (error == nullptr) co_return std::move(answer.get_object());
  co_return Fail(CodeNamed(error->at("code").as_string()).value_or(Code::kInternal),
                 std::string(error->at("message").as_string()));
}

Task<Answers> InquireOfAll(cluster::Fleet& fleet, const Inquiry& inquiry, bool in_part) {
  DSEC_CO_TRY(co_await fleet.LookForNewcomers());
  const cluster::Peers peers = fleet.Present();
  if (peers.empty()) co_return Fail(Code::kUnavailable, "the cluster has no node");
  Answers answers;
  Result<> outcome;
  Result<> excused;
  const IndexedWork ask = [&](size_t index) {
    const bool excusable = in_part && !peers[index]->leased;
    return KeepAnswer(Inquire(peers[index], inquiry), answers, excusable ? excused : outcome);
  };
  DSEC_CO_TRY(co_await FanOut(fleet.GetLoop(), peers.size(), INT32_MAX, ask));
  DSEC_CO_TRY(outcome);
  if (answers.empty()) DSEC_CO_TRY(excused);
  co_return answers;
}

Task<Absence> InquireOfThoseWhoAnswer(cluster::Fleet& fleet, const Inquiry& inquiry,
                                      const Taker& take) {
  const cluster::Peers peers = fleet.Present();
  Absence absence;
  const IndexedWork ask = [&](size_t index) {
    return TakeOrMiss(peers[index], inquiry, take, absence);
  };
  DSEC_CO_TRY(co_await FanOut(fleet.GetLoop(), peers.size(), INT32_MAX, ask));
  co_return absence;
}

}  // namespace dsec::gateway
