#include "cluster/protocol.h"

#include "base/base64.h"

namespace dsec::cluster {

Message& AddError(Message& message, const Error& error) {
  message.Add(Tag::kCode, Describe(error.code).name).Add(Tag::kMessage, error.message);
  return message.AddFlag(Tag::kStale, IsStaleView(error));
}

Result<> ErrorIn(const Message& message) {
  if (!message.Has(Tag::kCode)) return {};
  if (message.Has(Tag::kStale)) return StaleView();
  return Fail(CodeNamed(message.View(Tag::kCode)).value_or(Code::kInternal),
              message.Text(Tag::kMessage));
}

Failure StaleView() { return Fail({Code::kUnavailable, "nodes are joining or leaving", EREMCHG}); }

bool IsStaleView(const Error& error) { return error.system_error == EREMCHG; }

std::string EncodeCaller(const Caller& caller) {
  Message message(Kind::kAnswer);
  message.Add(Tag::kProject, caller.project).Add(Tag::kRequestId, caller.request_id);
  message.Add(Tag::kKeyName, caller.key_name).Add(Tag::kRole, NameOf(caller.role));
  if (!caller.worker.empty()) message.Add(Tag::kWorker, caller.worker).Add(Tag::kJob, caller.job);
  return ToBase64(message.Bytes());
}

Result<Caller> DecodeCaller(std::string_view text) {
  const Result<Message> message = Message::Parse(FromBase64(text).value_or(""));
  if (!message || message->View(Tag::kProject).empty()) {
    return Fail(Code::kUnauthenticated, "the peer did not say who is asking");
  }
  return Caller{
      message->Text(Tag::kProject), message->Text(Tag::kRequestId),
      message->Text(Tag::kWorker),  message->Text(Tag::kJob),
      message->Text(Tag::kKeyName), RoleNamed(message->View(Tag::kRole)).value_or(Role::kViewer)};
}

}  // namespace dsec::cluster
