#include "base/message.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

namespace dsec {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr size_t kHeaderSize = Message::kLengthSize + 1;

template <typename Number>
Number Load(std::string_view bytes) {
  Number number = 0;
  if (bytes.size() >= sizeof number) bytes.copy(reinterpret_cast<char*>(&number), sizeof number);
  return number;
}

template <typename Number>
std::string_view BytesOf(const Number& number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

// False if a field runs past the end.
template <typename Visit>
bool ForEachField(std::string_view message, Visit visit) {
  for (std::string_view rest = message.substr(kHeaderSize); !rest.empty();) {
    if (rest.size() < kHeaderSize) return false;
    const size_t size = Load<uint32_t>(rest.substr(1));
    if (size > rest.size() - kHeaderSize) return false;
    visit(static_cast<uint8_t>(rest.front()), rest.substr(kHeaderSize, size));
    rest.remove_prefix(kHeaderSize + size);
  }
  return true;
}

}  // namespace

Message::Message(Symbol kind) : bytes_(BytesOf(uint32_t{1})) {
  bytes_ += static_cast<char>(kind.value);
}

std::optional<size_t> Message::SizeOf(std::string_view bytes) {
  if (bytes.size() < kLengthSize) return std::nullopt;
  return kLengthSize + Load<uint32_t>(bytes);
}

Result<Message> Message::Parse(std::string bytes) {
  if (bytes.size() < kHeaderSize || SizeOf(bytes) != bytes.size() ||
      !ForEachField(bytes, [](uint8_t, std::string_view) {})) {
    return Fail(Code::kInternal, "malformed message");
  }
  Message message;
  message.bytes_ = std::move(bytes);
  return message;
}

Message& Message::Add(Symbol tag, std::string_view bytes) {
  bytes_ += static_cast<char>(tag.value);
  bytes_.append(BytesOf(static_cast<uint32_t>(bytes.size()))).append(bytes);
  const auto length = static_cast<uint32_t>(bytes_.size() - kLengthSize);
  std::memcpy(bytes_.data(), &length, sizeof length);
  return *this;
}

Message& Message::AddInt(Symbol tag, int64_t number) { return Add(tag, BytesOf(number)); }

Message& Message::AddSeconds(Symbol tag, double seconds) {
  constexpr double kMost = 1e12;  // Still fits as microseconds.
  return AddInt(tag, std::llround(std::clamp(seconds, -kMost, kMost) * 1e6));
}

Message& Message::AddFlag(Symbol tag, bool set) { return set ? Add(tag, "") : *this; }

Message Message::Without(Symbol tag) const {
  enum class Any : uint8_t {};
  Message rest(Kind<Any>());
  ForEachField(bytes_, [&](uint8_t found, std::string_view value) {
    if (found != tag.value) rest.Add(static_cast<Any>(found), value);
  });
  return rest;
}

std::vector<std::string_view> Message::All(Symbol tag) const {
  std::vector<std::string_view> values;
  ForEachField(bytes_, [&](uint8_t found, std::string_view value) {
    if (found == tag.value) values.push_back(value);
  });
  return values;
}

std::string_view Message::View(Symbol tag) const {
  const auto values = All(tag);
  return values.empty() ? std::string_view() : values.front();
}

int64_t Message::Int(Symbol tag) const { return Load<int64_t>(View(tag)); }

double Message::Seconds(Symbol tag) const { return static_cast<double>(Int(tag)) / 1e6; }

std::vector<std::string> Message::Texts(Symbol tag) const {
  const auto values = All(tag);
  return {values.begin(), values.end()};
}

std::vector<int64_t> Message::Ints(Symbol tag) const {
  std::vector<int64_t> numbers;
  for (const std::string_view value : All(tag)) numbers.push_back(Load<int64_t>(value));
  return numbers;
}

void MessageReader::DropRead() {
  bytes_.erase(0, start_);
  end_ -= std::exchange(start_, 0);
}

void MessageReader::Feed(std::string_view bytes) {
  DropRead();
  bytes_.resize(end_);
  bytes_.append(bytes);
  end_ = bytes_.size();
}

std::span<char> MessageReader::Room() {
  constexpr size_t kSmallRead = 4096;
  const size_t size = Message::SizeOf(Unread()).value_or(0);
  DropRead();
  const bool large = size > kSmallRead && size > end_ && size <= max_size_;
  bytes_.resize(large ? size : end_ + kSmallRead);
  return std::span(bytes_).subspan(end_);
}

Result<std::optional<Message>> MessageReader::Next() {
  const std::string_view unread = Unread();
  const std::optional<size_t> size = Message::SizeOf(unread);
  if (size > max_size_) return Fail(Code::kInternal, "oversized message");
  if (!size || *size > unread.size()) return std::optional<Message>();
  std::string bytes;
  if (*size == bytes_.size()) {
    bytes.swap(bytes_);
    end_ = 0;
  } else {
    bytes = unread.substr(0, *size);
    start_ += *size;
  }
  DSEC_LET(Message message, Message::Parse(std::move(bytes)));
  return std::optional(std::move(message));
}

}  // namespace dsec
