#include "workflow/functions/function.h"

#include <fmt/format.h>

#include "base/message.h"
#include "base/sha256.h"

namespace dsec::functions {
namespace {

enum class Format : uint8_t { kFirst = 1 };

// Stored, so a number never changes its meaning.
enum class Field : uint8_t {
  kCode = 1,
  kLanguage = 2,
  kImage = 3,
  kLayer = 4,
  kFiles = 5,  // Paths and contents by turns.
  kEnv = 6,    // Likewise.
  kCompileLimits = 7,
  kLimits = 8,
  kEntry = 9,
  kPure = 10,
  kDigest = 11,
  kCreatedAt = 12,
  // In the Message of some limits:
  kTimeout = 13,
  kCpuTimeout = 14,
  kMemory = 15,
  kMaxOutput = 16,
  // In the function's again:
  kNetwork = 17,
  kBackend = 18,
};

std::string LimitsBytes(const CallLimits& limits) {
  Message message(Format::kFirst);
  if (limits.timeout) message.AddSeconds(Field::kTimeout, *limits.timeout);
  if (limits.cpu_timeout) message.AddSeconds(Field::kCpuTimeout, *limits.cpu_timeout);
  if (limits.memory_mb) message.AddInt(Field::kMemory, *limits.memory_mb);
  if (limits.max_output) message.AddInt(Field::kMaxOutput, *limits.max_output);
  return message.Bytes();
}

Result<CallLimits> ParseLimits(std::string bytes) {
  DSEC_LET(const Message message, Message::Parse(std::move(bytes)));
  CallLimits limits;
  if (message.Has(Field::kTimeout)) limits.timeout = message.Seconds(Field::kTimeout);
  if (message.Has(Field::kCpuTimeout)) limits.cpu_timeout = message.Seconds(Field::kCpuTimeout);
  if (message.Has(Field::kMemory)) limits.memory_mb = message.Int(Field::kMemory);
  if (message.Has(Field::kMaxOutput)) limits.max_output = message.Int(Field::kMaxOutput);
  return limits;
}

StringMap PairsOf(const Message& message, Field field) {
  const std::vector<std::string_view> all = message.All(field);
  StringMap pairs;
  for (size_t i = 1; i < all.size(); i += 2) pairs.emplace(all[i - 1], all[i]);
  return pairs;
}

Message SpecMessage(const FunctionSpec& spec) {
  const Program& program = spec.program;
  Message message(Format::kFirst);
  message.Add(Field::kCode, program.code)
      .Add(Field::kLanguage, program.language)
      .Add(Field::kImage, program.image)
      .Add(Field::kCompileLimits, LimitsBytes(program.compile_limits))
      .Add(Field::kLimits, LimitsBytes(spec.limits))
      .Add(Field::kEntry, spec.entry)
      .AddFlag(Field::kPure, spec.pure);
  // Only if set, so that the digests of functions without one stay as they are.
  if (!program.backend.empty()) message.Add(Field::kBackend, program.backend);
  for (const std::string& layer : program.layers) message.Add(Field::kLayer, layer);
  for (const std::string& rule : program.network) message.Add(Field::kNetwork, rule);
  for (const auto& [path, content] : program.files) {
    message.Add(Field::kFiles, path).Add(Field::kFiles, content);
  }
  for (const auto& [name, value] : program.env) {
    message.Add(Field::kEnv, name).Add(Field::kEnv, value);
  }
  return message;
}

}  // namespace

std::string DigestOf(const FunctionSpec& spec) {
  return "sha256:" + Sha256Hex(SpecMessage(spec).Bytes());
}

std::string ToRecord(const Function& function) {
  return SpecMessage(function.spec)
      .Add(Field::kDigest, function.digest)
      .AddSeconds(Field::kCreatedAt, function.created_at)
      .Bytes();
}

Result<Function> FromRecord(std::string name, std::string record) {
  const Result<Message> message = Message::Parse(std::move(record));
  if (!message || !message->Is(Format::kFirst)) {
    return Fail(Code::kInternal,
                fmt::format("the record of function {} is damaged, or from a newer dsec", name));
  }
  Function function{.name = std::move(name),
                    .digest = message->Text(Field::kDigest),
                    .created_at = message->Seconds(Field::kCreatedAt)};
  FunctionSpec& spec = function.spec;
  spec.program = {.code = message->Text(Field::kCode),
                  .language = message->Text(Field::kLanguage),
                  .backend = message->Text(Field::kBackend),
                  .image = message->Text(Field::kImage),
                  .layers = message->Texts(Field::kLayer),
                  .files = PairsOf(*message, Field::kFiles),
                  .env = PairsOf(*message, Field::kEnv),
                  .network = message->Texts(Field::kNetwork)};
  DSEC_LET(spec.program.compile_limits, ParseLimits(message->Text(Field::kCompileLimits)));
  DSEC_LET(spec.limits, ParseLimits(message->Text(Field::kLimits)));
  spec.entry = message->Text(Field::kEntry);
  spec.pure = message->Has(Field::kPure);
  return function;
}

}  // namespace dsec::functions
