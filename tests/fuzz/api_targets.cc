// The bodies and queries of requests.

#include <boost/json/serialize.hpp>

#include "api/e2b/address.h"
#include "api/e2b/gunzip.h"
#include "api/e2b/multipart.h"
#include "api/e2b/rpc.h"
#include "api/native/query.h"
#include "archives.h"
#include "base/json_text.h"
#include "base/loop.h"
#include "base/text.h"
#include "target.h"

namespace dsec::fuzz {
namespace {

using Items = std::vector<std::string>;

class PieceSource : public ByteSource {
 public:
  explicit PieceSource(Pieces pieces) : pieces_(std::move(pieces)) {}
  Task<std::string> Read() override {
    co_return std::string(next_ < pieces_.size() ? pieces_[next_++] : "");
  }

 private:
  Pieces pieces_;
  size_t next_ = 0;
};

// What `read` finds in a body, and last of all "end" or "refused". The pieces must not matter.
Items ItemsIn(std::string_view body, Task<> (*read)(ByteSource&, Items&)) {
  static Loop loop;
  const auto from = [read](Pieces pieces) {
    PieceSource source(std::move(pieces));
    Items items;
    const bool whole = Accepted(loop.Run(read(source, items)));
    items.emplace_back(whole ? "end" : "refused");
    return items;
  };
  Items items = from(AtOnce(body));
  Require(items == from(InPieces(body)), "the pieces do not matter");
  return items;
}

Task<> ReadContent(ByteSource& source, Items& items) {
  std::string content;
  for (bool more = true; more;) {
    DSEC_CO_LET(const std::string piece, co_await source.Read());
    content += piece;
    more = !piece.empty();
  }
  items.push_back(std::move(content));
  co_return Ok();
}

Task<> ReadParts(ByteSource& body, Items& items) {
  e2b::Multipart form(body, "b");
  while (true) {
    DSEC_CO_LET(const std::optional<e2b::Multipart::Part> part, co_await form.Next());
    if (!part) co_return Ok();
    items.push_back(part->name + ":" + part->file_name);
    DSEC_CO_TRY(co_await ReadContent(form, items));
  }
}

std::string FormWith(std::string_view content) {
  return "--b\r\nContent-Disposition: form-data; name=file; filename=\"a;\\\"%22\"\r\n\r\n" +
         std::string(content) + "\r\n--b--";
}

void CheckMultipart(std::string_view input) {
  ItemsIn(input, ReadParts);
  Require(e2b::Multipart::BoundaryIn(input).size() <= input.size(), "a boundary is in its header");
  if (input.find("\r\n--b") != std::string_view::npos) return;
  Require(ItemsIn(FormWith(input), ReadParts) == Items{"file:a;\"\"", std::string(input), "end"},
          "a file comes back");
}

Task<> ReadFrames(ByteSource& body, Items& items) {
  const ServerSettings limits;
  e2b::FrameReader frames(body, limits);
  while (true) {
    DSEC_CO_LET(const std::optional<boost::json::object> message, co_await frames.Next());
    if (!message) co_return Ok();
    const boost::json::string* text = e2b::At(*message, "input/stdin").if_string();
    items.push_back(text != nullptr ? std::string(*text) : boost::json::serialize(*message));
  }
}

std::string FrameWith(std::string_view text) {
  std::string message = R"({"input":{"stdin":)";
  AppendJsonString(message, text);
  message += "}}";
  return BigEndian(message.size(), 5) + message;
}

void CheckConnect(std::string_view input) {
  ItemsIn(input, ReadFrames);
  const std::string text(input.substr(0, Utf8Prefix(input)));
  const std::string frames = FrameWith(text) + FrameWith("");
  Require(ItemsIn(frames, ReadFrames) == Items{text, "", "end"}, "messages come back");
  Require(ItemsIn(frames.substr(0, frames.size() - 1 - (input.size() % 20)), ReadFrames) ==
              Items{text, "refused"},
          "a stream that is cut short is not taken for whole");
}

Task<> ReadGzip(ByteSource& body, Items& items) {
  const std::unique_ptr<ByteSource> unpacked = e2b::Gunzip(body);
  co_return co_await ReadContent(*unpacked, items);
}

void CheckGzip(std::string_view input) {
  ItemsIn(input, ReadGzip);
  const std::string text(input);
  Require(ItemsIn(Gzipped(text) + Gzipped("!"), ReadGzip) == Items{text + "!", "end"},
          "the members come back as one");
}

void CheckQuery(std::string_view input) {
  constexpr std::string_view kAllowed =
      "job label all state verdict min_reward order limit after path user owner mode offset";
  if (const Result<native::Query> query = native::Query::Parse(input, kAllowed); Accepted(query)) {
    Accepted(query->File());
    if (const auto mode = query->Mode(); Accepted(mode)) {
      Require((mode->value_or(0) & ~07777) == 0, "a mode has only permissions");
    }
    if (const auto offset = query->Offset("offset"); Accepted(offset)) {
      Require(*offset >= 0, "an offset is not negative");
    }
    if (const auto filter = query->Filter(); Accepted(filter) && filter->after) {
      Require(native::PlaceOf(native::CursorAt(*filter->after)) == filter->after,
              "a cursor comes back");
    }
  }
  std::string encoded = "path=";
  for (const char c : input) encoded += c == ' ' ? "+" : "%" + Hex({&c, 1});
  Require(native::Query::Parse(encoded, kAllowed).value().Text("path") == input,
          "a value comes back");
}

// The host, a token, a sandbox and a port, a line each, and then the path.
void CheckE2bAddress(std::string_view input) {
  using Kind = e2b::Address::Kind;
  http::Request request;
  for (const char* name : {"Host", "X-Access-Token", "E2b-Sandbox-Id", "E2b-Sandbox-Port"}) {
    request.headers.emplace_back(name, TakeLine(input));
  }
  request.path = input;
  const e2b::Address address = e2b::AddressOf(request);
  Require(address.port >= 0 && address.port <= UINT16_MAX, "a port exists");
  Require(address.kind != Kind::kPort || !address.sandbox.empty(), "a port is some sandbox's");
  Require(e2b::SandboxInPath(request).find('/') == std::string::npos,
          "an id is one part of a path");

  const e2b::Address of_host = e2b::AddressOf({.headers = {request.headers.front()}});
  Require(address.by_host == of_host.by_host, "the host alone decides the origin");
  if (!address.by_host) return;
  Require(address.kind == of_host.kind && address.sandbox == of_host.sandbox &&
              address.port == of_host.port &&
              (address.kind == Kind::kPort || address.kind == Kind::kEnvd),
          "a page of a sandbox's origin reaches nothing else");
}

std::vector<std::string> AddressSeeds() {
  const std::string id = "n" + std::string(30, 'a');
  return {"8000-" + id + ".example.org:80\n\nother\n49983\n/v2/sandboxes/other/pause",
          "example.org\n" + id + ".token\n\n80\n/files", "\n\n\n\n/templates/uploads/" + id};
}

}  // namespace

std::vector<Target> ApiTargets() {
  return {
      {"multipart",
       CheckMultipart,
       {FormWith("one\r\n--b\r\n\r\n\r\n--"), "multipart/form-data; a=\";\"; boundary=\"b\""}},
      {"connect", CheckConnect, {FrameWith("a\né") + BigEndian(16, 5) + R"({"a":[1.5,null]})"}},
      {"gzip", CheckGzip, {Gzipped("a a a a a a a a a") + Gzipped("")}},
      {"query",
       CheckQuery,
       {"job=a%2Fb&label=a%3Db&label=c=d&all=true&min_reward=0.5&limit=10&after=17.abc",
        "state=paused&verdict=graded&order=newest", "path=/a+b&user=0&mode=644&offset=9"}},
      {"e2b_address", CheckE2bAddress, AddressSeeds()},
  };
}

}  // namespace dsec::fuzz
