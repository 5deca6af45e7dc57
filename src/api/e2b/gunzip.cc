#include "api/e2b/gunzip.h"

#include <zlib.h>

#include "base/loop.h"

namespace dsec::e2b {
namespace {

class Inflater : public ByteSource {
 public:
  explicit Inflater(ByteSource& packed) : packed_(packed) {
    constexpr int kWithGzipHeader = 16;
    if (inflateInit2(&stream_, MAX_WBITS + kWithGzipHeader) != Z_OK) throw std::bad_alloc();
  }
  Inflater(const Inflater&) = delete;
  Inflater& operator=(const Inflater&) = delete;
  ~Inflater() override { inflateEnd(&stream_); }

  Task<std::string> Read() override {
    constexpr size_t kPiece = 256 << 10;
    std::string piece;
    while (piece.empty()) {
      co_await Sleep(0);  // A few bytes can unpack to gigabytes that nobody waits to write.
      // With its output full, zlib may have more without any input.
      if (stream_.avail_in == 0 && (whole_ || stream_.avail_out != 0 || stream_.total_out == 0)) {
        DSEC_CO_LET(input_, co_await packed_.Read());
        if (input_.empty() && whole_) break;
        if (input_.empty()) co_return Fail(Code::kInvalidArgument, "the gzip stream is cut short");
        stream_.next_in = reinterpret_cast<Bytef*>(input_.data());
        stream_.avail_in = input_.size();
      }
      if (whole_) inflateReset(&stream_);  // Another member follows.
      piece.resize(kPiece);
      stream_.next_out = reinterpret_cast<Bytef*>(piece.data());
      stream_.avail_out = kPiece;
      const int status = inflate(&stream_, Z_NO_FLUSH);
      whole_ = status == Z_STREAM_END;
      if (!whole_ && status != Z_OK && status != Z_BUF_ERROR)
        co_return Fail(Code::kInvalidArgument, "the body is not valid gzip");
      piece.resize(kPiece - stream_.avail_out);
    }
    co_return piece;
  }

 private:
  ByteSource& packed_;
  z_stream stream_{};
  std::string input_;
  bool whole_ = false;
};

}  // namespace

std::unique_ptr<ByteSource> Gunzip(ByteSource& packed) {
  return std::make_unique<Inflater>(packed);
}

}  // namespace dsec::e2b
