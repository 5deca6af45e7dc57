#include "base/base64.h"

#include <gtest/gtest.h>

#include "base/json_text.h"

namespace dsec {
namespace {

TEST(Utf8Test, StopsAtTheFirstBadSequence) {
  const std::string good = "a\u0080\u07ff\u0800\ud7ff\ue000\uffff\U00010000\U0010ffff";
  EXPECT_EQ(Utf8Prefix(good), good.size());
  for (const char* bad : {"\x80", "\xc1\xbf", "\xe0\x9f\xbf", "\xed\xa0\x80", "\xf0\x8f\xbf\xbf",
                          "\xf4\x90\x80\x80", "\xe2\x82", "\xe2\x82z"}) {
    EXPECT_EQ(Utf8Prefix(good + bad), good.size());
  }
}

TEST(Base64Test, GoesBothWays) {
  EXPECT_EQ(ToBase64("\xff\xfe"), "//4=");
  for (const size_t size : {0, 1, 2, 3, (12 << 20) + 1}) {
    const std::string bytes(size, '\xfb');
    EXPECT_TRUE(FromBase64(ToBase64(bytes)) == bytes) << size;
  }
}

TEST(Base64Test, RefusesAnythingElse) {
  for (const char* text : {"YQ", "Y===", "====", "YQ==YQ==", "    YQ==", "YWJj\n\n\n\n", "YWJj----",
                           "YW_j", "YW\xffj"}) {
    EXPECT_EQ(FromBase64(text), std::nullopt) << text;
  }
}

}  // namespace
}  // namespace dsec
