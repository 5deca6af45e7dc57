#include "wire/protocol.h"

namespace dsec::wire {

Message Encode(const Error& error) {
  Message message(Kind::kError);
  message.Add(Tag::kCode, Describe(error.code).name).Add(Tag::kText, error.message);
  return message;
}

Message Encode(const Result<>& result) {
  return result ? Message(Kind::kOk) : Encode(result.error());
}

Error DecodeError(const Message& message) {
  constexpr size_t kMaxText = 8192;
  return {CodeNamed(message.View(Tag::kCode)).value_or(Code::kInternal),
          std::string(message.View(Tag::kText).substr(0, kMaxText))};
}

std::optional<std::vector<std::pair<Change, std::string>>> DecodeChanges(const Message& message) {
  const std::vector<int64_t> kinds = message.Ints(Tag::kChange);
  const std::vector<std::string_view> names = message.All(Tag::kPath);
  if (!message.Is(Kind::kChanges) || kinds.empty() || kinds.size() != names.size()) {
    return std::nullopt;
  }
  std::vector<std::pair<Change, std::string>> changes;
  for (size_t i = 0; i < kinds.size(); ++i) {
    if (kinds[i] < 0 || kinds[i] > static_cast<int64_t>(Change::kChmod)) return std::nullopt;
    changes.emplace_back(static_cast<Change>(kinds[i]), names[i]);
  }
  return changes;
}

Failure Clash(std::string_view op_id) {
  return Fail(Code::kConflict,
              "op_id \"" + std::string(op_id) + "\" was already used for a different request");
}

}  // namespace dsec::wire
