#include <algorithm>

#include "api/native/encode.h"

namespace dsec::native {
namespace {

constexpr int kEntryFormat = 1;  // Users keep exported journals.

Json ContentFields(const JournalContent& content) {
  std::vector<Json> secrets;
  secrets.reserve(content.secrets.size());
  for (const auto& [name, offset, length] : content.secrets) {
    secrets.push_back(
        JsonObject().Add("name", name).Add("offset", offset).Add("length", length).Finish());
  }
  JsonObject object;
  object.Add("size", content.size);
  if (content.data) {
    object.AddBytes("data", *content.data);
  } else {
    object.Add("data", content.data);
  }
  return object.Add("secrets", secrets).Finish();
}

struct EndingFields {
  std::string_view status = "done";
  std::optional<Json> result;
  std::optional<Json> error;
};

struct EndingEncoder {
  EndingFields operator()(JournalEntry::Pending /*none*/) const { return {"pending"}; }
  EndingFields operator()(JournalEntry::Unknown /*none*/) const { return {"unknown"}; }
  EndingFields operator()(const Error& error) const { return {"failed", {}, Encode(error, "")}; }
  EndingFields operator()(const Json& result) const { return {.result = result}; }
  EndingFields operator()(const auto& result) const { return {.result = Encode(result)}; }
};

// At or before `at`. Text that is cut there is still UTF-8, and so is not sent as base64.
size_t CharacterStart(std::string_view bytes, size_t at) {
  constexpr size_t kLongestTail = 3;
  const size_t least = at - std::min(at, kLongestTail);
  while (at > least && (bytes[at] & 0xC0) == 0x80) --at;
  return at;
}

bool KeepStart(std::string& bytes, size_t most) {
  if (bytes.size() <= most) return false;
  bytes.resize(CharacterStart(bytes, most));
  return true;
}

}  // namespace

void Clip(JournalEntry& entry, size_t most) {
  auto* result = std::get_if<CommandResult>(&entry.ending);
  auto* verdict = std::get_if<Verdict>(&entry.ending);
  if (verdict != nullptr && verdict->result) result = &*verdict->result;
  if (result != nullptr) {
    for (Output* output : {&result->out, &result->err})
      entry.clipped |= KeepStart(output->kept, most);
  }
  if (entry.content && entry.content->data) entry.clipped |= KeepStart(*entry.content->data, most);
}

Json Encode(const JournalEntry& entry) {
  const EndingFields ending = std::visit(EndingEncoder(), entry.ending);
  JsonObject object;
  object.Add("format", kEntryFormat)
      .Add("seq", entry.seq)
      .Add("op", entry.op)
      .Add("op_id", entry.op_id)
      .Add("started_at", entry.started_at)
      .Add("ended_at", entry.ended_at)
      .Add("status", ending.status)
      .Add("request", entry.request)
      .Add("content", entry.content ? ContentFields(*entry.content) : Json{"null"})
      .Add("result", ending.result)
      .Add("error", ending.error);
  if (entry.clipped) object.Add("clipped", true);
  return object.Finish();
}

}  // namespace dsec::native
