#include "http/parser.h"

#include <gtest/gtest.h>

namespace dsec::http {
namespace {

// Offers `text` in pieces of `step` bytes, and returns the body.
Result<std::string> Parse(RequestParser& parser, std::string_view text, size_t step) {
  parser.Reset();
  std::string held;
  std::string body;
  for (size_t at = 0; at < text.size(); at += step) {
    held += text.substr(at, step);
    while (true) {
      DSEC_LET(const size_t used, parser.Feed(held, body));
      if (used == 0) break;
      held.erase(0, used);
    }
  }
  return body;
}

TEST(RequestParserTest, GivesTheSameRequestHoweverItIsCut) {
  constexpr std::string_view kText =
      "PUT /a%20b?x=1?2 HTTP/1.1\r\nHost: h\r\nTransfer-Encoding: Chunked\r\n\r\n"
      "3;note=1\r\nabc\r\nA\r\n\r\n0\r\n\r\nxyz\r\n0\r\nAuthorization: late\r\n\r\n";
  RequestParser parser;
  for (size_t step = 1; step <= kText.size(); ++step) {
    SCOPED_TRACE(step);
    EXPECT_EQ(Parse(parser, kText, step).value_or("failed"), "abc\r\n0\r\n\r\nxyz");
    EXPECT_TRUE(parser.IsDone());
    EXPECT_EQ(parser.Head().path, "/a%20b");
    EXPECT_EQ(parser.Head().query, "x=1?2");
    EXPECT_EQ(parser.Head().Header("HOST"), "h");
    EXPECT_EQ(parser.Head().Header("Authorization"), "");
  }
}

TEST(RequestParserTest, RefusesUnclearFraming) {
  RequestParser parser;
  for (const std::string rest : {"Transfer-Encoding: gzip\r\n\r\n", "Content-Length: -1\r\n\r\n",
                                 "Content-Length: 1\r\nContent-Length: 2\r\n\r\n",
                                 "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n",
                                 "Transfer-Encoding: chunked\r\nContent-Length: 1\r\n\r\n",
                                 "Transfer-Encoding: chunked\r\n\r\nzz\r\n",
                                 "Transfer-Encoding: chunked\r\n\r\n1\r\nabc\r\n0\r\n\r\n"}) {
    EXPECT_FALSE(Parse(parser, "POST / HTTP/1.1\r\n" + rest, 1000)) << rest;
  }
}

TEST(RequestParserTest, BoundsWhatItMustHold) {
  std::string many = "GET / HTTP/1.1\r\n";
  while (many.size() < 2 * kMaxHeadBytes) many += "A: b\r\n";
  const std::string long_chunk_line = "PUT / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1;" +
                                      std::string(2 * kMaxHeadBytes, 'a');
  RequestParser parser;
  for (const std::string& text : {many, long_chunk_line}) {
    const Result<std::string> body = Parse(parser, text, 1000);
    ASSERT_FALSE(body);
    EXPECT_EQ(body.error().code, Code::kLimitExceeded);
  }
}

}  // namespace
}  // namespace dsec::http
