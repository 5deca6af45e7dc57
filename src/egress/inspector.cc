#include "egress/inspector.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <charconv>

#include "base/text.h"
#include "egress/byte_reader.h"
#include "egress/rule.h"

namespace dsec::egress {
namespace {

constexpr size_t kMostPending = 64 << 10;
constexpr char kFirstRecordType = 20;
constexpr char kHandshakeRecord = 22;
constexpr char kLastRecordType = 23;
constexpr char kTlsMajorVersion = 3;
constexpr std::string_view kBlanks = " \t\r\n\v\f";
constexpr std::string_view kSshStart = "SSH-";

Failure Objected(std::string why) { return Fail(Code::kPermissionDenied, std::move(why)); }

// Servers differ over such requests, so nobody can say which host one is for.
Failure Ambiguous() { return Objected("an HTTP request was malformed"); }

bool IsTokenLetter(unsigned char letter) {
  return std::isalnum(letter) != 0 ||
         std::string_view("!#$%&'*+-.^_`|~").find(static_cast<char>(letter)) != std::string::npos;
}

// As leniently as any server would.
bool MayBeRequestLine(std::string_view line) {
  const std::string text = Lowercase(Trim(line));
  const size_t gap = text.find_first_of(kBlanks);
  if (gap == std::string::npos) return false;
  const std::string_view rest = Trim(std::string_view(text).substr(gap));
  return rest.find("http/") != std::string::npos || rest.starts_with("http:") ||
         rest.starts_with("https:");
}

}  // namespace

Result<> Inspector::See(std::string_view bytes) {
  // A server may take the end for the end of a line.
  if (bytes.empty() && !pending_.empty() && state_ != State::kHello) bytes = "\n";
  while (!bytes.empty() && state_ != State::kPassing) {
    DSEC_TRY(Advance(bytes));
    if (pending_.size() + hello_.size() > kMostPending)
      return Objected("a request's head was too long");
  }
  if (state_ == State::kPassing) pending_ = hello_ = std::string();
  return {};
}

Result<> Inspector::Advance(std::string_view& bytes) {
  const auto take = [&bytes](size_t most) {
    const std::string_view taken = bytes.substr(0, most);
    bytes.remove_prefix(taken.size());
    return taken;
  };
  if (state_ == State::kUnknown && in_first_word_) return Sniff(take(1).front());
  if (state_ == State::kHello) {
    pending_ += take(1024);
    return SeeRecords();
  }
  if (state_ == State::kBody || state_ == State::kChunk) {
    left_ -= take(left_).size();
    if (left_ == 0) state_ = state_ == State::kBody ? AfterRequest() : State::kChunkSize;
    return {};
  }
  const size_t end = bytes.find('\n');
  pending_ += take(end);
  if (end == std::string_view::npos) return {};
  take(1);
  if (pending_.ends_with('\r')) pending_.pop_back();
  return SeeLine(std::exchange(pending_, {}));
}

Result<> Inspector::Sniff(char next) {
  const bool blank = kBlanks.find(next) != std::string_view::npos;
  if (pending_.empty() && blank) return {};
  pending_ += next;
  if (pending_.front() >= kFirstRecordType && pending_.front() <= kLastRecordType) {
    if (pending_.size() == 1) return {};
    if (next != kTlsMajorVersion) return GiveUp();
    state_ = State::kHello;
  } else if ((blank && next != '\n') || pending_ == kSshStart) {
    in_first_word_ = false;
  } else if (!IsTokenLetter(next)) {
    return GiveUp();
  }
  return {};
}

// On a protocol that is neither TLS nor HTTP.
Result<> Inspector::GiveUp() {
  if (web_only_ && !may_switch_) return Objected("it spoke neither HTTP nor TLS");
  state_ = State::kPassing;
  return {};
}

// A hello may be spread over many records.
Result<> Inspector::SeeRecords() {
  while (true) {
    ByteReader records(pending_);
    records.Take(3);
    // A server need not wait for the end of a record.
    const size_t before = hello_.size();
    hello_ += records.Counted(2);
    ByteReader handshake(hello_);
    handshake.Take(1);
    const std::string_view hello = handshake.Counted(3);
    if (!pending_.empty() && pending_.front() != kHandshakeRecord) {
      return Objected("a TLS hello was malformed");
    }
    if (handshake.Whole()) {
      state_ = State::kPassing;
      return SeeHello(hello);
    }
    if (!records.Whole()) {
      hello_.resize(before);
      return {};
    }
    pending_.erase(0, pending_.size() - records.Left());
  }
}

Result<> Inspector::SeeHello(std::string_view hello) const {
  constexpr size_t kVersionAndRandom = 34;
  ByteReader reader(hello);
  reader.Take(kVersionAndRandom);
  // The session, the ciphers and the compressions.
  for (const size_t length_size : {1, 2, 1}) reader.Counted(length_size);
  bool named = false;
  for (ByteReader extensions(reader.Counted(2)); extensions.Left() > 0;) {
    const bool server_name = extensions.Number(2) == 0;
    ByteReader content(extensions.Counted(2));
    for (ByteReader names(content.Counted(2)); server_name && names.Left() > 0; named = true) {
      names.Take(1);
      DSEC_TRY(CheckHost("TLS", names.Counted(2)));
    }
  }
  return named ? Ok() : Objected("a TLS hello named no host");
}

Result<> Inspector::SeeLine(std::string_view line) {
  if (state_ == State::kUnknown && !MayBeRequestLine(line)) {
    if (!line.starts_with(kSshStart)) return GiveUp();
    // Some hosts offer SSH on port 443. Only the whole line tells it from a method of that name.
    state_ = State::kPassing;
    return {};
  }
  if (line.find('\r') != std::string_view::npos) return Ambiguous();
  if (state_ == State::kHeaders) return SeeHeader(line);
  if (state_ == State::kTrailers) {
    if (line.empty()) state_ = AfterRequest();
    return {};
  }
  if (line.empty()) return {};
  return state_ == State::kChunkSize ? SeeChunkSize(line) : SeeRequestLine(line);
}

Result<> Inspector::SeeRequestLine(std::string_view line) {
  const std::vector<std::string_view> words = Split(line, ' ');
  if (words.back() == "HTTP/2.0") return Objected("HTTP/2 without TLS hides which host it is for");
  if (words.size() != 3 || !words[2].starts_with("HTTP/1.") ||
      !std::ranges::all_of(words[0], IsTokenLetter)) {
    return Ambiguous();
  }
  state_ = State::kHeaders;
  framed_ = chunked_ = false;
  in_first_word_ = true;
  may_switch_ = words[0] == "CONNECT";
  std::string_view target = words[1];
  if (target.starts_with('/') || target == "*") return {};
  const size_t scheme_end = target.find("://");
  if (scheme_end < target.find_first_of("/?#")) target.remove_prefix(scheme_end + 3);
  return CheckHost("HTTP", target.substr(0, target.find_first_of("/?")));
}

Result<> Inspector::SeeHeader(std::string_view line) {
  if (line.empty()) {
    state_ = left_ > 0 ? State::kBody : AfterRequest();
    if (chunked_) state_ = State::kChunkSize;
    return {};
  }
  const size_t colon = line.find(':');
  const std::string name = Lowercase(line.substr(0, colon));
  if (colon == std::string_view::npos || !std::ranges::all_of(name, IsTokenLetter))
    return Ambiguous();
  const std::string_view value = Trim(line.substr(colon + 1));
  if (name == "host") return CheckHost("HTTP", value);
  may_switch_ |= name == "upgrade";
  if (name != "content-length" && name != "transfer-encoding") return {};
  if (std::exchange(framed_, true)) return Ambiguous();
  chunked_ = name == "transfer-encoding";
  if (chunked_) return Lowercase(value) == "chunked" ? Ok() : Ambiguous();
  const int64_t length = ParseInt(value).value_or(-1);
  left_ = length;
  return length >= 0 ? Ok() : Ambiguous();
}

Result<> Inspector::SeeChunkSize(std::string_view line) {
  const std::string_view size = Trim(line.substr(0, line.find(';')));
  const auto [end, error] = std::from_chars(size.begin(), size.end(), left_, 16);
  if (error != std::errc() || end != size.end()) return Ambiguous();
  state_ = left_ > 0 ? State::kChunk : State::kTrailers;
  return {};
}

Result<> Inspector::CheckHost(std::string_view protocol, std::string_view authority) const {
  const Result<Target> with_port = ParseTarget(authority);
  if ((with_port ? with_port->name : HostName(authority)) == host_) return {};
  std::string shown(authority.substr(0, 100));
  std::ranges::replace_if(shown, [](unsigned char c) { return std::isprint(c) == 0; }, '?');
  return Objected(fmt::format("a request by {} was for another host, \"{}\"", protocol, shown));
}

}  // namespace dsec::egress
