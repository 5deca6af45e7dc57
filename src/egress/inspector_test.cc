#include "egress/inspector.h"

#include <gtest/gtest.h>

#include <random>

#include "egress/names.h"

namespace dsec::egress {
namespace {

using namespace std::string_literals;

// However the bytes are cut up, the answer must be the same.
bool Passes(const std::string& bytes, int port = 8000) {
  std::vector<bool> answers;
  for (const size_t step : {size_t{1}, size_t{7}, bytes.size()}) {
    Inspector inspector("a.example.org", port);
    bool passed = true;
    for (size_t at = 0; passed && at < bytes.size(); at += step) {
      passed = inspector.See(std::string_view(bytes).substr(at, step)).has_value();
    }
    answers.push_back(passed && inspector.See(""));
    EXPECT_EQ(answers.back(), answers.front()) << step;
  }
  return answers.front();
}

std::string Counted(int size, const std::string& content) {
  std::string length;
  while (size-- > 0) length += static_cast<char>(content.size() >> (8 * size));
  return length + content;
}

std::string Hello(const std::vector<std::string>& names, size_t record_size) {
  std::string extensions = "\0\x15"s + Counted(2, std::string(300, '\0'));
  for (const std::string& name : names) {
    extensions += "\0\0"s + Counted(2, Counted(2, "\0"s + Counted(2, name)));
  }
  const std::string handshake =
      "\1" + Counted(3, std::string(34, '\3') + Counted(1, "") + Counted(2, "\x13\1") +
                            Counted(1, "\0"s) + Counted(2, extensions));
  std::string records;
  for (size_t at = 0; at < handshake.size(); at += record_size) {
    records += "\x16\3\1" + Counted(2, handshake.substr(at, record_size));
  }
  return records;
}

TEST(Inspector, ReadsAHelloInAnyNumberOfRecords) {
  for (const size_t size : {1, 100, 1000}) {
    EXPECT_TRUE(Passes(Hello({"A.example.org"}, size) + "\x17 the rest"));
    EXPECT_FALSE(Passes(Hello({"b.example.org"}, size)));
    EXPECT_FALSE(Passes(Hello({"a.example.org", "b.example.org"}, size)));
    EXPECT_FALSE(Passes(Hello({}, size)));
    EXPECT_FALSE(Passes("\x15\3\1\0\2\1\x5a"s + Hello({"b.example.org"}, size)));
  }
}

TEST(Inspector, FollowsEveryRequestOfAConnection) {
  const std::string start = "POST / HTTP/1.1\r\nHost: a.example.org:80\r\n";
  const std::string other = "GET / HTTP/1.1\r\nhost:b.example.org\r\n\r\n";
  for (const std::string& first :
       {start + "\r\n", start + "Content-Length: 8\r\n\r\nHost: x\n",
        start + "Transfer-Encoding: chunked\r\n\r\n8;x\r\nHost: x\n\r\n0\r\nA: b\r\n\r\n",
        start + "Upgrade: websocket\r\n\r\n", "GET http://a.example.org/x HTTP/1.0\n\n"s}) {
    EXPECT_TRUE(Passes(first + first)) << first;
    EXPECT_FALSE(Passes(first + other)) << first;
  }
  EXPECT_TRUE(Passes(start + "Upgrade: websocket\r\n\r\n\x81\x85 frames\n"));
}

TEST(Inspector, RefusesWhatALenientServerWouldTakeForAnotherHost) {
  for (const char* request :
       {"GET http://b.example.org/ HTTP/1.1\r\nHost: a.example.org\r\n\r\n",
        "GET http://a.example.org:1@b.example.org/ HTTP/1.1\r\n\r\n",
        "GET http://b.example.org/\r\n", "CONNECT b.example.org:443 HTTP/1.1\r\n\r\n",
        "\r\n\nGET / HTTP/1.1\nHost: b.example.org\n\n", "GET\t/\thttp/1.1\r\n\r\n",
        "GET / HTTP/1.1\r\nHost : b.example.org\r\n\r\n",
        "GET / HTTP/1.1\r\nA: b\rHost: b.example.org\r\n\r\n",
        "GET / HTTP/1.1\r\nHost: b.example.org",
        "GET / HTTP/1.1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n",
        "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"}) {
    EXPECT_FALSE(Passes(request)) << request;
  }
  EXPECT_FALSE(Passes("GET /" + std::string(70'000, 'x')));
}

TEST(Inspector, LetsOtherProtocolsPass) {
  for (const std::string& start : {"SSH-2.0-client a comment\r\n"s, "EHLO sandbox\r\n"s, "*1\r\n"s,
                                   "\0\0\0\x08"s, "\x16\0\0\0"s}) {
    EXPECT_TRUE(Passes(start + std::string(70'000, '\0'))) << start;
  }
}

TEST(Inspector, LetsOnlySshPassOnThePortsOfTheWeb) {
  EXPECT_TRUE(Passes("SSH-2.0-client\r\n", 443));
  EXPECT_TRUE(Passes("GET / HTTP/1.1\r\nUpgrade: websocket\r\n\r\n\x81", 80));
  for (const char* start : {"GET /\r\n", "GET\x1c/ HTTP/1.0\r\n", "\x16\2\1"}) {
    EXPECT_FALSE(Passes(start + "Host: b.example.org\r\n\r\n"s, 80)) << start;
  }
}

TEST(AnswerQuery, NeverAnswersMuchMoreThanADamagedQueryHolds) {
  const std::string query = "id\1\0\0\1\0\0\0\0\0\0\1a\7example\3org\0\0\1\0\1"s;
  StandIns stand_ins;
  const Directory directory = [&](const std::string& name) { return stand_ins.For(name); };
  EXPECT_EQ(AnswerQuery(query, directory).size(), query.size() + 16);
  EXPECT_EQ(stand_ins.NameOf(stand_ins.For("a.example.org")), "a.example.org");
  std::mt19937 random(1);
  for (int round = 0; round < 5000; ++round) {
    std::string damaged = query.substr(0, 1 + (random() % (2 * query.size())));
    damaged[random() % damaged.size()] = static_cast<char>(random());
    EXPECT_LE(AnswerQuery(damaged, directory).size(), damaged.size() + 16);
  }
}

}  // namespace
}  // namespace dsec::egress
