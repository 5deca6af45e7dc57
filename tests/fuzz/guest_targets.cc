// What a guest or a machine sends, and the journal that stores it.
#include <sys/socket.h>

#include <algorithm>
#include <array>

#include "base/files.h"
#include "base/json_text.h"
#include "base/text.h"
#include "guest/account.h"
#include "machine/monitor/answer_check.h"
#include "machine/monitor/qmp.h"
#include "machine/mux.h"
#include "node/journal_file.h"
#include "target.h"
#include "wire/bulk.h"

namespace dsec::fuzz {
namespace {

using wire::Kind;
using wire::Tag;

// Those before the first failure, and whether there was one.
std::pair<std::vector<std::string>, bool> MessagesIn(const Pieces& pieces, size_t largest = 1024) {
  MessageReader reader(largest);
  std::vector<std::string> messages;
  for (const std::string_view piece : pieces) {
    reader.Feed(piece);
    for (auto next = reader.Next(); !next || *next; next = reader.Next()) {
      if (!next) return {messages, true};
      messages.push_back((*next)->Bytes());
      Require(messages.back().size() <= largest, "no message is past the limit");
    }
  }
  return {messages, false};
}

// The same, as a node receives them.
std::pair<std::vector<std::string>, bool> ReceivedIn(const Pieces& pieces, size_t largest) {
  MessageReader inbox(largest);
  std::vector<std::string> messages;
  for (std::string_view piece : pieces) {
    while (!piece.empty()) {
      const std::span<char> room = inbox.Room();
      const size_t count = piece.copy(room.data(), room.size());
      Require(count > 0, "there is room");
      piece.remove_prefix(count);
      inbox.Received(count);
      for (auto next = inbox.Next(); !next || *next; next = inbox.Next()) {
        if (!next) return {messages, true};
        messages.push_back((*next)->Bytes());
      }
    }
  }
  return {messages, false};
}

// A large message, which is received in place, stands between two copies of the input.
void CheckReceiving(std::string_view input) {
  constexpr size_t kLarge = 40'000;
  const std::string large = wire::DataHead(kLarge) + std::string(kLarge, 'x');
  const Pieces small = InPieces(input);
  Pieces pieces = small;
  pieces.push_back(large);
  pieces.insert(pieces.end(), small.begin(), small.end());
  Require(ReceivedIn(pieces, 2 * kLarge) == MessagesIn(pieces, 2 * kLarge), "both ways agree");
}

void CheckMessages(std::string_view input) {
  CheckReceiving(input);
  const auto read = MessagesIn(AtOnce(input));
  Require(read == MessagesIn(InPieces(input)), "the pieces do not matter");
  for (const std::string& bytes : read.first) {
    Require(input.starts_with(bytes), "the messages are the stream");
    input.remove_prefix(bytes.size());
    const Message message = Message::Parse(bytes).value();
    Require(message.Without(Tag::kText).Texts(Tag::kPath) == message.Texts(Tag::kPath) &&
                !message.Without(Tag::kText).Has(Tag::kText),
            "a field goes alone");
    const Error error = wire::DecodeError(message);
    const Error again = wire::DecodeError(Message::Parse(wire::Encode(error).Bytes()).value());
    Require(again.code == error.code && again.message == error.message, "an error comes back");
    for (const auto& [change, path] : wire::DecodeChanges(message).value_or(
             std::vector<std::pair<wire::Change, std::string>>())) {
      Require(change <= wire::Change::kChmod, "a change is of a known kind");
    }
  }
}

void CheckAnswers(std::string_view input) {
  constexpr int64_t kMaxOutput = 16;
  const std::vector<std::string> answers = MessagesIn(AtOnce(input)).first;
  for (const Kind kind : {Kind::kStart, Kind::kWait, Kind::kReadFile, Kind::kList, Kind::kWatch}) {
    machine::AnswerCheck check(Message(kind).AddInt(Tag::kTotal, kMaxOutput), kMaxOutput);
    int64_t output = 0;
    for (const std::string& bytes : answers) {
      const Result<Message> answer = check.Admit(Message::Parse(bytes).value());
      if (!Accepted(answer)) break;
      if (answer->Is(Kind::kError)) Accepted(Result<>(Fail("guest", wire::DecodeError(*answer))));
      if (answer->Is(Kind::kOutput)) output += std::ssize(answer->View(Tag::kBytes));
      Require(output <= 2 * kMaxOutput, "two streams stay within their limits");
      Require(!answer->Is(Kind::kProcess) || !answer->Has(Tag::kCpu), "a guest claims no CPU");
      if (check.Complete()) break;
    }
  }
}

// All that a monitor with two open channels learns from its line.
std::vector<std::string> HeardOnLine(const Pieces& pieces, bool after_reset) {
  std::array<int, 2> ends{};
  Require(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) == 0, "a line can be made");
  const Fd agent(ends[1]);
  machine::Mux mux;
  mux.Attach(Fd(ends[0]));
  mux.Hold(true);
  if (after_reset) mux.AwaitSync();
  const std::array channels{mux.Open(""), mux.Open("")};
  std::vector<std::string> heard;
  Result<std::optional<Message>> frame;
  for (auto piece = pieces.begin(); frame && piece != pieces.end(); ++piece) {
    Require(WriteAll(agent.Get(), *piece).has_value(), "the line takes a piece");
    guest::Poller poller;
    mux.Watch(poller);
    poller.WakeAt(0);
    poller.Wait();
    while ((frame = mux.Next()) && *frame) heard.push_back((*frame)->Bytes());
  }
  heard.emplace_back(Accepted(frame) ? "sound" : "broken");
  for (const auto& channel : channels) {
    heard.emplace_back(channel->Unread());
    heard.push_back(channel->Opened().value_or("unanswered"));
    heard.push_back({channel->PeerEnded() ? 'e' : '-', channel->PeerClosed() ? 'c' : '-'});
  }
  return heard;
}

void CheckMux(std::string_view input) {
  const bool after_reset = input.size() % 2 == 1;
  Require(HeardOnLine(AtOnce(input), after_reset) == HeardOnLine(InPieces(input), after_reset),
          "the pieces do not matter");
}

StringMap JournalSecrets() { return {{"A", "hunter2"}, {"B", "ter"}}; }

std::vector<std::string> EntriesIn(std::string_view bytes) {
  namespace journal = node::journal_file;
  const Fd file = FileWith(bytes);
  std::vector<std::string> entries;
  const Result<int64_t> end = journal::Scan(file.Get(), [&](const Message& entry, int64_t offset) {
    entries.push_back(journal::EntryAt(file.Get(), offset).value().Bytes());
    Require(entries.back() == entry.Bytes(), "an entry is where it was found");
    auto outputs = journal::OutputsOf(file.Get(), offset, entry);
    if (!outputs) return;
    for (auto& [text, masks] : *outputs) {
      node::RestoreSecrets(text, masks, JournalSecrets());
      entries.push_back(text);
    }
  });
  Require(end.value_or(0) <= std::ssize(bytes), "the entries end within the file");
  return entries;
}

void CheckJournal(std::string_view input) {
  std::vector<std::string> whole = EntriesIn(input);
  const std::vector<std::string> cut = EntriesIn(input.substr(0, input.size() * 3 / 4));
  whole.resize(std::min(whole.size(), cut.size()));
  Require(cut == whole, "a crash loses only the last entries");
}

// Two secrets, a line each, and then a text.
void CheckSecrets(std::string_view input) {
  const StringMap secrets{{"A", std::string(TakeLine(input))}, {"B", std::string(TakeLine(input))}};
  std::string text(input);
  const std::vector<node::Mask> masks = node::MaskSecrets(text, secrets);
  for (const auto& [name, value] : secrets) {
    if (value.empty() || value.find('*') != std::string::npos) continue;
    Require(text.find(value) == std::string::npos, "no secret is left");
  }
  node::RestoreSecrets(text, masks, secrets);
  Require(text == input, "masking can be undone");
  Require(node::SafeCut(input, secrets) <= input.size(), "a cut lies within the text");
  if (input.find('\0') != std::string_view::npos) return;
  const CommandLine line = text;
  Require(node::Revealed(node::Concealed(line, secrets), secrets) == line, "a command comes back");
}

std::vector<std::string> AnswerSeeds() {
  const std::string ok = Message(Kind::kOk).Bytes();
  Message output(Kind::kOutput);
  output.AddInt(Tag::kStream, 1).AddInt(Tag::kOffset, 0).Add(Tag::kBytes, "some output");
  return {
      output.Bytes() + Message(Kind::kResult).AddInt(Tag::kExitCode, 1).Bytes(),
      Message(Kind::kProcess).Add(Tag::kId, "p").AddInt(Tag::kCpu, 1).Bytes() + output.Bytes(),
      ok + Message(Kind::kData).Add(Tag::kBytes, "a file").Bytes() + ok,
      ok + Message(Kind::kChanges).AddInt(Tag::kChange, 1).Add(Tag::kPath, "a").Bytes(),
      wire::Encode(Error{Code::kInternal, "it broke"}).Bytes(),
  };
}

std::vector<std::string> LineSeeds() {
  using machine::Frame;
  using machine::Part;
  std::string line = machine::Mux::Sync().Bytes() + Message(Frame::kReady).Bytes();
  for (const Frame kind :
       {Frame::kOpened, Frame::kBytes, Frame::kCredit, Frame::kEnd, Frame::kClose}) {
    Message frame(kind);
    line +=
        frame.AddInt(Part::kChannel, 1).AddInt(Part::kCount, 9).Add(Part::kContent, "x").Bytes();
  }
  return {line, "?" + line, "??" + line};
}

std::string JournalSeed() {
  namespace journal = node::journal_file;
  const std::array<std::string, 2> outputs{"it is hunter2", "no more"};
  const std::string entry =
      journal::Encode(Message(journal::Part::kEnding).Add(journal::Field::kKey, "k"), outputs,
                      JournalSecrets(), 4096);
  return std::string(journal::kHeader) + entry + entry;
}

// The events that a monitor learns of, and then how a migration and a call end once QEMU has gone.
std::vector<std::string> HeardFromQemu(const Pieces& pieces) {
  std::array<int, 2> ends{};
  Require(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) == 0, "a line can be made");
  Fd qemu(ends[1]);
  machine::Qmp qmp{Fd(ends[0])};
  std::vector<std::string> heard;
  for (const std::string_view piece : pieces) {
    Require(WriteAll(qemu.Get(), piece).has_value(), "the line takes a piece");
    guest::Poller poller;
    qmp.Watch(poller);
    poller.WakeAt(0);
    poller.Wait();
    while (const auto event = qmp.NextEvent()) heard.push_back(event->name + " " + event->status);
  }
  qemu.Reset();
  const Result<> migrated = qmp.AwaitMigration();
  heard.push_back(migrated ? "migrated" : migrated.error().message);
  const Result<> called = qmp.Call("stop");
  Require(!called && called.error().code == Code::kUnavailable,
          "an old answer is not taken for a new one");
  return heard;
}

void CheckQmp(std::string_view input) {
  const std::vector<std::string> heard = HeardFromQemu(AtOnce(input));
  Require(heard == HeardFromQemu(InPieces(input)), "the pieces do not matter");
  const std::string name = "E" + std::string(input.substr(0, Utf8Prefix(input)));
  const std::string event = R"({"event":)" + machine::Quoted(name) + "}\n";
  Require(HeardFromQemu({"garbage\n", event}).front() == name + " ",
          "an event comes whole, whatever its text is");
}

// A user on a line, and then a table that serves as passwd and as group.
void CheckAccounts(std::string_view input) {
  const std::string_view user = TakeLine(input);
  const Result<guest::Account> account = guest::FindAccount(user, input, input);
  if (!Accepted(account)) return;
  const auto is_id = [](uid_t id) { return id < INT32_MAX; };
  Require(is_id(account->uid) && std::ranges::all_of(account->groups, is_id),
          "no id means \"unchanged\"");
  Require(std::ranges::count(account->groups, account->gid) > 0, "a user is in its own group");
  const std::string name(user.substr(0, user.find(':')));
  if (const int64_t number = ParseInt(name).value_or(-1); number >= 0 && number < INT32_MAX) {
    Require(account->uid == number, "a number means itself");
  } else if (!name.empty() && name != "root") {
    Require(input.find(name + ":") != std::string_view::npos, "an unknown name is nobody");
  }
}

}  // namespace

std::vector<Target> GuestTargets() {
  return {
      {"messages", CheckMessages, AnswerSeeds()},
      {"answers", CheckAnswers, AnswerSeeds()},
      {"mux", CheckMux, LineSeeds()},
      {"journal", CheckJournal, {JournalSeed()}},
      {"secrets", CheckSecrets, {"abab\nba\nxababab aba b", "k\n\n*k*"}},
      {"qmp",
       CheckQmp,
       {R"({"QMP":{}})"
        "\r\n"
        R"({"return":{"status":"paused"}})"
        "\n"
        R"({"event":"VSERPORT_CHANGE","data":{"open":true}})"
        "\n",
        R"({"event":"MIGRATION","data":{"status":"failed"}})"
        "\n"
        R"({"error":{"desc":"no"}})"
        "\n"
        R"({"event":"MIGRATION","data":{"status":"completed"}})"
        "\n"}},
      {"accounts",
       CheckAccounts,
       {"app\nroot:x:0:0::/root:\napp:x:1000:2000::/home:sh\nstaff:x:50:a,app\n",
        "7:staff\nstaff:x:50:\n"}},
  };
}

}  // namespace dsec::fuzz
