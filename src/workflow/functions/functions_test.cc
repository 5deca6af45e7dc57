#include <gtest/gtest.h>

#include "workflow/functions/compact_json.h"
#include "workflow/functions/function.h"
#include "workflow/functions/result_cache.h"

namespace dsec::functions {
namespace {

std::string Compact(std::string_view text, KeyOrder order = KeyOrder::kSorted) {
  return CompactJson(text, order, 4).value_or("refused");
}

TEST(CompactJsonTest, SortsKeysOnlyIfAsked) {
  const std::string text = R"( {"b": [{"z": {}, "y": []}, "[", ":"], "\u0061": null, "b": true} )";
  EXPECT_EQ(Compact(text), R"({"a":null,"b":[{"y":[],"z":{}},"[",":"],"b":true})");
  EXPECT_EQ(Compact(text, KeyOrder::kKept), R"({"b":[{"z":{},"y":[]},"[",":"],"a":null,"b":true})");
}

TEST(CompactJsonTest, KeepsTheTextOfNumbersAndLongStrings) {
  const std::string long_string =
      '"' + std::string(10'000, 'a') + "\\\"" + std::string(9, 'b') + '"';
  for (const std::string& text :
       {std::string("[0.3,-0,1.0,1E+400,123456789012345678901234567890]"), std::string("-12"),
        std::string("0.30000000000000004"), long_string}) {
    EXPECT_EQ(Compact(text), text);
  }
}

TEST(CompactJsonTest, RefusesWhatIsNotOneValue) {
  for (const char* text : {"", "1 2", "{}x", "[1,]", "NaN", "\"\xff\"", "[[[[[1]]]]]", "{\"a\""}) {
    EXPECT_EQ(Compact(text), "refused") << text;
  }
}

TEST(FunctionRecordTest, KeepsEveryFieldAndRefusesAnotherVersion) {
  const FunctionSpec spec{{"code",
                           "c",
                           "microvm",
                           "image",
                           {"a", "b"},
                           {{"f", {"\0", 1}}, {"g", ""}},
                           {{"A", "1"}},
                           {"example.org"},
                           {.timeout = 9}},
                          {1.5, 0.5, 64, 0},
                          "entry",
                          true};
  std::string record = ToRecord({"f:1", DigestOf(spec), spec, 5});
  const Result<Function> read = FromRecord("f:1", record);
  ASSERT_TRUE(read);
  EXPECT_EQ(ToRecord(*read), record);
  EXPECT_EQ(read->spec.program.files, spec.program.files);
  EXPECT_EQ(read->spec.program.network, spec.program.network);
  EXPECT_EQ(read->spec.limits.max_output, 0);
  record[4] = 2;
  EXPECT_FALSE(FromRecord("f:1", record));
}

TEST(ResultCacheTest, DropsTheLeastRecentlyUsed) {
  ResultCache cache(25'000);
  const Returned returned{.value = std::string(10'000, '1')};
  cache.Add("a", returned);
  cache.Add("b", returned);
  EXPECT_TRUE(cache.Find("a").value_or(Returned()).cached);
  cache.Add("c", returned);
  cache.Add("huge", {.value = std::string(25'000, '1')});
  EXPECT_TRUE(cache.Find("a") && cache.Find("c"));
  EXPECT_FALSE(cache.Find("b") || cache.Find("huge"));
}

}  // namespace
}  // namespace dsec::functions
