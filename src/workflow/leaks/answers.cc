#include "workflow/leaks/answers.h"

#include <archive.h>
#include <archive_entry.h>
#include <fmt/core.h>
#include <openssl/evp.h>
#include <sys/socket.h>

#include <array>
#include <thread>

#include "base/text.h"

namespace dsec::leaks {
namespace {

// Shorter files, such as an empty __init__.py, are alike by chance.
constexpr int64_t kShortestAnswer = 32;
constexpr size_t kMostAnswers = 100'000;

class BlobHash {
 public:
  BlobHash(const EVP_MD* kind, int64_t size) {
    EVP_DigestInit_ex(context_.get(), kind, nullptr);
    Update(fmt::format("blob {}{}", size, '\0'));
  }

  void Update(std::string_view bytes) {
    EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size());
  }

  std::string Finish() {
    std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
    unsigned size = 0;
    EVP_DigestFinal_ex(context_.get(), digest.data(), &size);
    return Hex({reinterpret_cast<const char*>(digest.data()), size});
  }

 private:
  std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context_{EVP_MD_CTX_new(), EVP_MD_CTX_free};
};

Failure NotATar(archive* tar) {
  const char* reason = archive_error_string(tar);
  return Fail(Code::kInvalidArgument,
              fmt::format("the answers are not a whole, plain tar: {}",
                          reason != nullptr ? reason : "it cannot be read"));
}

Result<> AddAnswer(archive* tar, archive_entry* entry, Answers& answers,
                   const std::stop_token& stop) {
  const int64_t size = archive_entry_size(entry);
  if (archive_entry_filetype(entry) != AE_IFREG || size < kShortestAnswer) return {};
  // A sparse entry can claim any size at no cost to its sender.
  constexpr int64_t kLargestAnswer = int64_t{16} << 30;
  if (answers.names.size() >= 2 * kMostAnswers || size > kLargestAnswer) {
    return Fail(Code::kLimitExceeded, "the answers are at most 100,000 files of 16 GiB each");
  }
  std::array hashes = {BlobHash(EVP_sha1(), size), BlobHash(EVP_sha256(), size)};
  std::string piece(64 << 10, '\0');
  while (const la_ssize_t count = archive_read_data(tar, piece.data(), piece.size())) {
    if (count < 0 || stop.stop_requested()) return NotATar(tar);
    for (BlobHash& hash : hashes) hash.Update({piece.data(), static_cast<size_t>(count)});
  }
  const char* path = archive_entry_pathname(entry);
  std::string_view name = path != nullptr ? path : "an answer";
  if (name.starts_with("./")) name.remove_prefix(2);
  answers.sizes.insert(size);
  for (BlobHash& hash : hashes) answers.names.try_emplace(hash.Finish(), LastBytes(name, 200));
  return {};
}

Result<Answers> HashAnswers(int fd, const std::stop_token& stop) {
  const std::unique_ptr<archive, int (*)(archive*)> tar(archive_read_new(), archive_read_free);
  archive_read_support_format_tar(tar.get());
  archive_read_set_options(tar.get(), "read_concatenated_archives");
  if (archive_read_open_fd(tar.get(), fd, 64 << 10) != ARCHIVE_OK) return NotATar(tar.get());
  for (Answers answers;;) {
    archive_entry* entry = nullptr;
    const int status = archive_read_next_header(tar.get(), &entry);
    if (status == ARCHIVE_EOF) return answers;
    // In the C locale a name beyond ASCII draws a warning.
    if (status != ARCHIVE_OK && status != ARCHIVE_WARN) return NotATar(tar.get());
    DSEC_TRY(AddAnswer(tar.get(), entry, answers, stop));
  }
}

}  // namespace

// libarchive pulls its input and cannot yield, so a thread of its own reads from a socket.
Task<Answers> ReadAnswers(Loop& loop, ByteSource& tar) {
  DSEC_CO_LET(std::string piece, co_await tar.Read());
  if (piece.empty()) co_return Answers();
  std::array<int, 2> ends{};
  DSEC_CO_TRY(Sys(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), "socketpair"));
  Result<Answers> answers;
  // If the tar breaks off, the loop waits for this thread, which may be deep in a sparse file.
  std::jthread reader([&answers, end = ends[0]](const std::stop_token& stop) {
    const Fd input(end);
    answers = HashAnswers(input.Get(), stop);
  });
  Socket feed(loop, Fd(ends[1]));  // Closed before the thread is joined.
  while (!piece.empty()) {
    const Result<> taken = co_await feed.Write(piece);
    if (!taken) break;  // The reader has its reason.
    DSEC_CO_LET(piece, co_await tar.Read());
  }
  shutdown(feed.Descriptor(), SHUT_WR);
  std::array<char, 1> nothing{};
  std::ignore = co_await feed.Read(nothing);
  reader.join();
  co_return answers;
}

Task<std::string> IdOfContent(ByteSource& content, int64_t size) {
  BlobHash hash(EVP_sha256(), size);
  while (true) {
    DSEC_CO_LET(const std::string piece, co_await content.Read());
    if (piece.empty()) co_return hash.Finish();
    hash.Update(piece);
  }
}

}  // namespace dsec::leaks
