#include "api/e2b/multipart.h"

#include <gtest/gtest.h>

#include "base/loop.h"

namespace dsec::e2b {
namespace {

using Files = std::vector<std::pair<std::string, std::string>>;

class Pieces : public ByteSource {
 public:
  Pieces(std::string_view bytes, size_t size) : bytes_(bytes), size_(size) {}
  Task<std::string> Read() override {
    const std::string piece(bytes_.substr(0, size_));
    bytes_.remove_prefix(piece.size());
    co_return piece;
  }

 private:
  std::string_view bytes_;
  size_t size_;
};

Task<> ReadForm(Multipart& form, Files& files) {
  while (true) {
    DSEC_CO_LET(const std::optional<Multipart::Part> part, co_await form.Next());
    if (!part) co_return Ok();
    std::string content;
    for (bool more = true; more;) {
      DSEC_CO_LET(const std::string piece, co_await form.Read());
      content += piece;
      more = !piece.empty();
    }
    files.emplace_back(part->file_name, content);
  }
}

Result<> Parse(std::string_view body, size_t piece_size, Files& files) {
  Pieces pieces(body, piece_size);
  Multipart form(pieces,
                 Multipart::BoundaryIn(R"(multipart/form-data; charset=x; boundary="b;1")"));
  return Loop().Run(ReadForm(form, files));
}

constexpr std::string_view kForm =
    "--b;1\r\nContent-Disposition: form-data; name=\"file\"; filename=\"/a;b=%22c%22\"\r\n\r\n"
    "one\r\n--b;\r\n"
    "\r\n--b;1\r\ncontent-disposition: form-data; filename=empty; name=file\r\n\r\n"
    "\r\n--b;1--";

TEST(MultipartTest, GivesTheSameFilesHoweverTheBytesArrive) {
  for (size_t size = 1; size <= kForm.size(); ++size) {
    Files files;
    ASSERT_TRUE(Parse(kForm, size, files)) << size;
    EXPECT_EQ(files, (Files{{"/a;b=\"c\"", "one\r\n--b;\r\n"}, {"empty", ""}})) << size;
  }
}

TEST(MultipartTest, NeverTakesAFormThatIsCutShortForWhole) {
  for (size_t size = 0; size < kForm.size(); ++size) {
    Files files;
    EXPECT_FALSE(Parse(kForm.substr(0, size), 7, files)) << size;
  }
}

}  // namespace
}  // namespace dsec::e2b
