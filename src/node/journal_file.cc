#include "node/journal_file.h"

#include "base/files.h"

namespace dsec::node::journal_file {
namespace {

constexpr std::string_view kFirstHeader = "dsec journal 1\n";
static_assert(kFirstHeader.size() == kHeader.size());
constexpr size_t kEntryRoom = 1024;  // Usually enough, and spares a large output a copy.

Failure Damaged() { return Fail(Code::kInternal, "the journal is damaged, or from a newer dsec"); }

int64_t WholeSize(const Message& entry) {
  int64_t size = std::ssize(entry.Bytes());
  for (const int64_t one : entry.Ints(Field::kOutputSize)) size += one;
  return size;
}

// Empty if the file ends inside the entry.
Result<std::optional<Message>> EntryBefore(int file, int64_t offset, int64_t end) {
  DSEC_LET(const std::string length, ReadAt(file, offset, Message::kLengthSize));
  const std::optional<size_t> size = Message::SizeOf(length);
  if (!size || std::cmp_greater(*size, end - offset)) return std::optional<Message>();
  DSEC_LET(std::string bytes, ReadAt(file, offset, *size));
  DSEC_LET(Message entry, Message::Parse(std::move(bytes)));
  for (const int64_t one : entry.Ints(Field::kOutputSize)) {
    if (one < 0 || one > INT32_MAX) return Damaged();
  }
  if (offset + WholeSize(entry) > end) return std::optional<Message>();
  return std::optional(std::move(entry));
}

}  // namespace

std::string Encode(Message entry, std::span<const std::string> outputs, const StringMap& secrets,
                   int64_t room) {
  size_t size = 0;
  for (const std::string& text : outputs) size += text.size();
  if (size > 0 && std::cmp_greater(entry.Bytes().size() + size, room)) {
    return entry.AddFlag(Field::kDropped).Bytes();
  }
  std::string bytes;
  bytes.reserve(kEntryRoom + size);
  bool masked = false;
  for (std::string text : outputs) {
    const std::vector<Mask> masks = MaskSecrets(text, secrets);
    entry.AddInt(Field::kOutputSize, std::ssize(text));
    entry.Add(Field::kMasks,
              {reinterpret_cast<const char*>(masks.data()), masks.size() * sizeof(Mask)});
    masked |= !masks.empty();
    bytes += text;
  }
  for (const auto& [name, value] : masked ? secrets : StringMap()) {
    entry.AddInt(Field::kSecretLength, std::ssize(value));
  }
  return bytes.insert(0, entry.Bytes());
}

Result<int64_t> Scan(int file, const std::function<void(const Message&, int64_t)>& visit) {
  const int64_t end = lseek(file, 0, SEEK_END);
  DSEC_LET(const std::string header, ReadAt(file, 0, kHeader.size()));
  if (!kHeader.starts_with(header) && !kFirstHeader.starts_with(header)) return Damaged();
  if (header.size() < kHeader.size()) return 0;
  for (int64_t offset = std::ssize(kHeader);;) {
    DSEC_LET(const std::optional<Message> entry, EntryBefore(file, offset, end));
    if (!entry) return offset;
    visit(*entry, offset);
    offset += WholeSize(*entry);
  }
}

Result<Message> EntryAt(int file, int64_t offset) {
  DSEC_LET(std::optional<Message> entry, EntryBefore(file, offset, lseek(file, 0, SEEK_END)));
  if (!entry) return Damaged();
  return std::move(*entry);
}

Result<std::vector<Output>> OutputsOf(int file, int64_t offset, const Message& entry) {
  const auto sizes = entry.Ints(Field::kOutputSize);
  const auto packed = entry.All(Field::kMasks);
  if (sizes.size() != packed.size()) return Damaged();
  std::vector<Output> outputs(sizes.size());
  offset += std::ssize(entry.Bytes());
  for (size_t i = 0; i < sizes.size(); offset += sizes[i++]) {
    auto& [text, masks] = outputs[i];
    DSEC_LET(text, ReadAt(file, offset, sizes[i]));
    masks.resize(packed[i].size() / sizeof(Mask));
    packed[i].copy(reinterpret_cast<char*>(masks.data()), masks.size() * sizeof(Mask));
  }
  return outputs;
}

Result<> Upgrade(int file) {
  DSEC_LET(const std::string header, ReadAt(file, 0, kHeader.size()));
  if (header != kFirstHeader) return {};
  return Sys(pwrite(file, kHeader.data(), kHeader.size(), 0), "upgrade a journal");
}

}  // namespace dsec::node::journal_file
