#include "wire/bulk.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <vector>

#include "wire/protocol.h"

namespace dsec::wire {
namespace {

// Takes the messages out only after every `receipts`, as a reader that is held back would.
std::vector<std::string> Cut(std::string_view stream, size_t most, int receipts) {
  MessageReader inbox(1 << 20);
  std::vector<std::string> contents;
  for (int count = 1; !stream.empty(); ++count) {
    const std::span<char> room = inbox.Room();
    const size_t size = stream.copy(room.data(), std::min(room.size(), most));
    inbox.Received(size);
    stream.remove_prefix(size);
    if (count % receipts != 0 && !stream.empty()) continue;
    while (const auto message = inbox.Next().value()) {
      contents.push_back(message->Text(Tag::kBytes));
    }
  }
  return contents;
}

TEST(ReceivingInPlace, GivesTheSameMessagesHoweverTheyArrive) {
  std::vector<std::string> contents;
  std::string stream;
  for (const size_t size : {4086, 0, 1, 70000, 70000, 4085, 4087, 3, 9000}) {
    std::string& content = contents.emplace_back(size, '\0');
    for (size_t at = 0; at < size; ++at) content[at] = static_cast<char>(at % 251);
    stream += DataHead(size) + content;
  }
  for (const size_t most : {1, 3, 4096, 5000, 1 << 20}) {
    for (const int receipts : {1, 2, 7}) EXPECT_EQ(Cut(stream, most, receipts), contents);
  }
}

TEST(ReceivingInPlace, MakesNoRoomForAnOversizedMessage) {
  MessageReader inbox(1 << 20);
  const std::string head = DataHead(1 << 30);
  inbox.Received(head.copy(inbox.Room().data(), head.size()));
  EXPECT_LT(inbox.Room().size(), 1U << 20);
  EXPECT_FALSE(inbox.Next());
}

}  // namespace
}  // namespace dsec::wire
