#include "node/record.h"

#include <gmock/gmock.h>

namespace dsec::node {
namespace {

constexpr std::string_view kFormat1 =
    R"({"format":1,"state":"lost","request":"r","handle":"0-a","layer_digests":["sha256:1"],)"
    R"("launched_at":5E-1,)"
    R"("id":"i","node":"n","project":"p","reason":"why","image":"base","image_digest":"sha256:2",)"
    R"("layers":["tools"],"backend":"container","cpus":3E-1,"memory_mb":64,"disk_mb":32,)"
    R"("max_tasks":16,"qos":"best_effort","stop_after":null,"max_lifetime":6E1,"job":"j",)"
    R"("labels":{"a":"b"},"cwd":"/app","user":"ann","env":{"X":"1"},"secret_names":["TOKEN"],)"
    R"("created_at":1.5E0,"ended_at":2.5E0,"stack":{"name":"","digest":"",)"
    R"("layers":[{"digest":"sha256:1","size":7}],"cwd":"/app","user":"ann","env":{"X":"1"},)"
    R"("added_env":{},"entrypoint":[],"cmd":["sh"],"shell":[],"created_at":0E0},)"
    R"("laid_over":{"/a":"b"},"start":["serve","\u0000TOKEN\u0000"],"ready":"true",)"
    R"("ready_timeout":null})";

std::string WithMore(const std::string& members) {
  return std::string(kFormat1.substr(0, kFormat1.size() - 1)) + "," + members + "}";
}

TEST(Record, ReadsAndWritesFormat1) {
  const Record record = DecodeRecord(kFormat1).value();
  EXPECT_EQ(record.info.state, SandboxState::kLost);
  EXPECT_EQ(record.info.limits.cpus, 0.3);
  EXPECT_EQ(
      EncodeRecord(record),
      WithMore(
          R"("network":[],"relayed":false,"network_mended_at":0E0,"events":[],)"
          R"("stacked_digests":[],"accelerator":"",)"
          R"("accelerator_reason":"","pause_after":null,"paused_at":null,"paused_by":null,"worker":false,"key_hash":"",)"
          R"("first_network":[],"concealed_env":{},"forked_from":"","had_journal":false,)"
          R"("deadline_at":null,"pause_at_deadline":false,"verdict":null)"));
}

TEST(Record, KeepsTheOptionalMembers) {
  const std::string text = WithMore(
      R"("network":["*"],"relayed":true,"network_mended_at":5E-1,)"
      R"("events":[["hook","/a","added",2,1.5E0,2.5E0]],)"
      R"("stacked_digests":[],"accelerator":"",)"
      R"("accelerator_reason":"","pause_after":5E0,"paused_at":2E0,"paused_by":"lease","worker":true,"key_hash":"h",)"
      R"("first_network":["a"],"concealed_env":{},"forked_from":"o","had_journal":true,)"
      R"("deadline_at":3E0,"pause_at_deadline":true,)"
      R"("verdict":{"status":"graded","reward":"0.3333333333333333","at":2E0})");
  EXPECT_EQ(EncodeRecord(DecodeRecord(text).value()), text);
}

TEST(Record, SaysWhyItCannotBeRead) {
  EXPECT_THAT(DecodeRecord(R"({"format":2})").error().message, testing::HasSubstr("newer"));
  EXPECT_THAT(DecodeRecord(kFormat1.substr(0, 50)).error().message, testing::HasSubstr("damaged"));
}

}  // namespace
}  // namespace dsec::node
