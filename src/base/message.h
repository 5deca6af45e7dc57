#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "base/result.h"

namespace dsec {

// A kind and a list of tagged byte strings, encoded as
//
//     length of the rest (4 bytes, little-endian), kind (1), then for each field:
//     tag (1), length (4), bytes
//
// Readers skip tags that they do not know, which lets a new server talk to old guests. It is small
// enough for the static programs, and carries binary output without escaping it.
class Message {
 public:
  // A kind or a tag, from the enum of whichever protocol is spoken.
  struct Symbol {
    template <typename Enum>
      requires std::is_enum_v<Enum>
    Symbol(Enum named) : value(static_cast<uint8_t>(named)) {}  // NOLINT(*-explicit-*)
    uint8_t value;
  };

  static constexpr size_t kLengthSize = 4;

  explicit Message(Symbol kind);
  // The size of the message that `bytes` start, once its length has arrived.
  static std::optional<size_t> SizeOf(std::string_view bytes);
  // `bytes` must be exactly one message. They may be hostile.
  static Result<Message> Parse(std::string bytes);

  // A tag may repeat.
  Message& Add(Symbol tag, std::string_view bytes);
  Message& AddInt(Symbol tag, int64_t number);
  Message& AddSeconds(Symbol tag, double seconds);
  Message& AddFlag(Symbol tag, bool set = true);

  Message Without(Symbol tag) const;

  bool Is(Symbol kind) const { return Kind<uint8_t>() == kind.value; }
  template <typename Enum>
  Enum Kind() const {
    return static_cast<Enum>(bytes_[kLengthSize]);
  }

  // An absent field reads as empty or 0. Views last as long as the message is unchanged.
  bool Has(Symbol tag) const { return !All(tag).empty(); }
  std::string_view View(Symbol tag) const;
  std::string Text(Symbol tag) const { return std::string(View(tag)); }
  int64_t Int(Symbol tag) const;
  double Seconds(Symbol tag) const;
  std::vector<std::string_view> All(Symbol tag) const;
  std::vector<std::string> Texts(Symbol tag) const;
  std::vector<int64_t> Ints(Symbol tag) const;

  const std::string& Bytes() const { return bytes_; }

 private:
  Message() = default;

  std::string bytes_;
};

// Cuts a stream of bytes into messages.
class MessageReader {
 public:
  explicit MessageReader(size_t max_size) : max_size_(max_size) {}

  void Feed(std::string_view bytes);
  // In place of Feed, so that a large message is received where it will stay. The room is never
  // empty, and lasts until the next call.
  std::span<char> Room();
  void Received(size_t count) { end_ += count; }
  // Empty until a whole message has arrived.
  Result<std::optional<Message>> Next();

 private:
  std::string_view Unread() const { return std::string_view(bytes_).substr(start_, end_ - start_); }
  void DropRead();

  size_t max_size_;
  std::string bytes_;
  size_t start_ = 0;
  size_t end_ = 0;
};

}  // namespace dsec
