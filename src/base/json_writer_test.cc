#include "base/json_writer.h"

#include <gtest/gtest.h>

#include <boost/json/parse.hpp>
#include <limits>
#include <random>

#include "base/base64.h"

namespace dsec {
namespace {

namespace json = boost::json;

TEST(JsonWriterTest, WritesEachType) {
  EXPECT_EQ(JsonObject()
                .Add("a", 1.5)
                .Add("b", std::numeric_limits<double>::infinity())
                .Add("c", std::optional<int>())
                .Add("d", std::vector<std::string>{"\"", "\n\x01"})
                .Add("e", std::map<std::string, std::string>{{"k\\", "a\xffz"}})
                .Add("f", true)
                .Finish()
                .text,
            R"({"a":1.5,"b":null,"c":null,"d":["\"","\n\u0001"],"e":{"k\\":"a\ufffdz"},"f":true})");
}

TEST(JsonWriterTest, LongBytesTakeTheShorterEncoding) {
  const auto size = [](char byte) {
    return JsonObject().AddBytes("data", std::string(300'000, byte)).Finish().text.size();
  };
  EXPECT_LT(size('a'), 301'000);
  EXPECT_LT(size('\0'), 401'000);
}

// Boost's parser checks UTF-8 on its own, so it is the judge of what is valid.
TEST(JsonWriterTest, AnyBytesMakeValidJsonAndComeBackExactly) {
  constexpr std::string_view kEdges(
      "\0\"\\a\x7f\x80\x8f\x90\x9f\xa0\xbf\xc0\xc2\xdf\xe0\xed\xef\xf0\xf4\xf5", 20);
  std::mt19937 random(1);
  for (int i = 0; i < 50'000; ++i) {
    std::string bytes(random() % 6, '\0');
    for (char& byte : bytes) byte = kEdges[random() % kEdges.size()];
    const json::value value =
        json::parse(JsonObject().Add("text", bytes).AddBytes("data", bytes).Finish().text);
    const std::string data(value.at("data").as_string());
    const bool utf8 = value.at("data_encoding") == "utf8";
    ASSERT_EQ(utf8 ? data : FromBase64(data), bytes);
    ASSERT_EQ(value.at("text").as_string() == bytes, utf8);
  }
}

}  // namespace
}  // namespace dsec
