// What a sandbox sends to the relay. Beast and OpenSSL stand for the servers behind it.
#include <arpa/inet.h>
#include <openssl/err.h>
#include <openssl/ssl.h>

#include <memory>

#include "base/text.h"
#include "egress/inspector.h"
#include "egress/names.h"
#include "egress/rule.h"
#include "http/parser.h"
#include "target.h"

namespace dsec::fuzz {
namespace {

constexpr const char* kHost = "a.example.org";

std::string Counted(int size, std::string_view bytes) {
  return BigEndian(bytes.size(), size).append(bytes);
}

std::string QueryFor(std::string_view name, int type) {
  std::string query = BigEndian(0x12340100, 4) + BigEndian(1, 2) + BigEndian(0, 6);
  for (const std::string_view label : Split(name, '.')) query += Counted(1, label);
  return query + '\0' + BigEndian(type, 2) + BigEndian(1, 2);
}

void CheckDns(std::string_view input) {
  constexpr size_t kRecordSize = 16;
  constexpr uint32_t kAddress = 0xc6120101;
  std::string asked;
  const egress::Directory directory = [&](const std::string& name) {
    asked = name;
    return name.starts_with('a') ? std::optional(egress::Address::OfFour(kAddress)) : std::nullopt;
  };
  if (const std::string answer = egress::AnswerQuery(input, directory); !answer.empty()) {
    Require(egress::HostName(asked) == asked, "only a plain name is looked up");
    Require(answer.starts_with(input.substr(0, 2)), "an answer has its query's id");
    Require(answer.size() <= input.size() + kRecordSize, "an answer adds one record at most");
    Require(answer[7] == 0 || asked.starts_with('a'), "an unknown name gets no address");
    Require(egress::AnswerQuery(answer, directory).empty(), "an answer gets no answer");
  }
  if (const std::string name = egress::HostName(input); name.starts_with('a')) {
    const std::string answer = egress::AnswerQuery(QueryFor(name, 1), directory);
    Require(asked == name && answer.ends_with(BigEndian(kAddress, 4)), "a known name is answered");
  }
}

// How many bytes get through to the server.
size_t Passed(const Pieces& pieces, int port) {
  egress::Inspector inspector(kHost, port);
  size_t passed = 0;
  for (const std::string_view piece : pieces) {
    if (!Accepted(inspector.See(piece))) break;
    passed += piece.size();
  }
  return passed;
}

std::string_view Relayed(std::string_view input, int port) {
  const size_t passed = Passed(InPieces(input), port);
  Require((passed == input.size()) == (Passed(AtOnce(input), port) == input.size()),
          "the pieces do not matter");
  return input.substr(0, passed);
}

bool IsOurHost(std::string_view authority) {
  const Result<egress::Target> target = egress::ParseTarget(authority);
  return (target ? target->name : egress::HostName(authority)) == kHost;
}

struct Received {
  std::string line;
  http::Pairs headers;
  std::optional<std::string> body;  // If it came whole.
  bool operator==(const Received&) const = default;
};

// Each request whose head a server would have read.
std::vector<Received> RequestsIn(const Pieces& pieces) {
  std::vector<Received> requests;
  http::RequestParser parser;
  std::string unused;
  std::string body;
  for (const std::string_view piece : pieces) {
    unused += piece;
    for (bool moving = true; moving;) {
      const bool had_head = parser.HasHead();
      const Result<size_t> used = parser.Feed(unused, body);
      if (!Accepted(used)) return requests;
      unused.erase(0, *used);
      moving = *used > 0;
      const http::Request& head = parser.Head();
      if (parser.HasHead() && !had_head) {
        requests.push_back({head.method + " " + head.path + "?" + head.query, head.headers});
      }
      if (!parser.IsDone()) continue;
      requests.back().body = std::exchange(body, "");
      parser.Reset();
    }
  }
  return requests;
}

void CheckRequests(std::string_view input) {
  Require(RequestsIn(AtOnce(input)) == RequestsIn(InPieces(input)), "the pieces do not matter");
}

void CheckHttpHosts(std::string_view input) {
  for (const int port : {80, 8080}) {
    for (const Received& request : RequestsIn(AtOnce(Relayed(input, port)))) {
      for (const auto& [name, value] : request.headers) {
        Require(Lowercase(name) != "host" || IsOurHost(value), "no other host is asked");
      }
    }
  }
}

// The name that a server finds in a hello, if it finds one.
std::optional<std::string> NameInHello(std::string_view bytes) {
  static SSL_CTX* const kContext = SSL_CTX_new(TLS_server_method());
  std::optional<std::string> name;
  const auto on_hello = [](SSL* server, int* /*alert*/, void* found) {
    constexpr size_t kBeforeName = 5;
    const unsigned char* list = nullptr;
    size_t size = 0;
    if (SSL_client_hello_get0_ext(server, TLSEXT_TYPE_server_name, &list, &size) == 1 &&
        size >= kBeforeName) {
      const std::string_view rest(reinterpret_cast<const char*>(list), size);
      // A server refuses a list whose lengths do not add up.
      if (rest == Counted(2, '\0' + Counted(2, rest.substr(kBeforeName)))) {
        *static_cast<std::optional<std::string>*>(found) = rest.substr(kBeforeName);
      }
    }
    return SSL_CLIENT_HELLO_ERROR;
  };
  SSL_CTX_set_client_hello_cb(kContext, on_hello, &name);
  const std::unique_ptr<SSL, void (*)(SSL*)> server(SSL_new(kContext), SSL_free);
  SSL_set_bio(server.get(), BIO_new_mem_buf(bytes.data(), static_cast<int>(bytes.size())),
              BIO_new(BIO_s_null()));
  SSL_accept(server.get());
  ERR_clear_error();
  return name;
}

std::string HelloFor(std::string_view name, size_t first_record) {
  const std::string names = BigEndian(0, 2) + Counted(2, Counted(2, '\0' + Counted(2, name)));
  const std::string versions = BigEndian(43, 2) + Counted(2, Counted(1, "\3\4"));
  const std::string hello =
      "\1" + Counted(3, "\3\3" + std::string(32, 'r') + Counted(1, "") + Counted(2, "\x13\1") +
                            Counted(1, BigEndian(0, 1)) + Counted(2, versions + names));
  std::string records = "\x16\3\1" + Counted(2, hello.substr(0, first_record));
  if (first_record < hello.size()) records += "\x16\3\1" + Counted(2, hello.substr(first_record));
  Require(NameInHello(records) == name, "OpenSSL understands a seed");
  return records;
}

void CheckTlsNames(std::string_view input) {
  for (const int port : {443, 8443}) {
    const std::string_view relayed = Relayed(input, port);
    if (relayed.empty()) continue;
    Require(IsOurHost(NameInHello(relayed).value_or(kHost)), "no other host is asked");
  }
}

void CheckRules(std::string_view input) {
  const Result<egress::Rule> rule = egress::Rule::Parse(input);
  if (Accepted(rule)) {
    Require(rule->low >= 1 && rule->low <= rule->high && rule->high <= UINT16_MAX, "ports exist");
    Require(!rule->range || rule->range->Holds(rule->range->first), "a range holds its start");
    Require(!rule->MatchesName("x" + rule->host.substr(rule->host.starts_with('.') ? 1 : 0)) ||
                rule->any,
            "a name matches by whole labels");
  }
  const Result<egress::Target> target = egress::ParseTarget(input);
  if (Accepted(target)) Require(rule && rule->Matches(*target), "a target is its own rule");
  const std::string name = egress::HostName(input);
  in_addr address{};
  Require(egress::HostName(name) == name, "a name has one form");
  Require(inet_aton(name.c_str(), &address) == 0, "no resolver takes a name for an address");
}

std::vector<std::string> HttpSeeds() {
  const std::string ours = std::string(" HTTP/1.1\r\nHost: ") + kHost + "\r\n";
  const std::string other = "GET / HTTP/1.1\r\nHost: b.example.org\r\n\r\n";
  return {
      "GET http://a.example.org:80/a?b" + ours + "\r\n" + other,
      "POST /" + ours + "Content-Length: 39\r\n\r\n" + other,
      "PUT /" + ours + "Transfer-Encoding: chunked\r\n\r\n27;a=b\r\n" + other +
          "\r\n0\r\nA: b\r\n\r\n",
      "GET /" + ours + "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n\x81\2hi" + other,
      "SSH-2.0-client a comment\r\n" + other,
  };
}

}  // namespace

std::vector<Target> NetworkTargets() {
  return {
      {"dns", CheckDns, {QueryFor(kHost, 1), QueryFor("B.example.org", 28), kHost}},
      {"http_hosts", CheckHttpHosts, HttpSeeds()},
      {"http_requests", CheckRequests, HttpSeeds()},
      {"tls_names",
       CheckTlsNames,
       {HelloFor(kHost, 999), HelloFor(kHost, 20), HelloFor("b.example.org", 60)}},
      {"rules",
       CheckRules,
       {"*.example.org:80-443", "A.example.org.:1", "203.0.113.0/24", "[2001:db8::1]:80", "*"}},
  };
}

}  // namespace dsec::fuzz
