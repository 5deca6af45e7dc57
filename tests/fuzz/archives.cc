#include "archives.h"

#include <zlib.h>

#include <array>
#include <cstdio>
#include <numeric>

namespace dsec::fuzz {
namespace {

constexpr size_t kRecord = 512;

std::string Octal(size_t number) {
  std::array<char, 24> digits{};
  std::snprintf(digits.data(), digits.size(), "%06zo", number);
  return digits.data();
}

}  // namespace

std::string TarEntry(std::string_view path, char type, std::string content, std::string_view link) {
  std::string header(kRecord, '\0');
  path.copy(header.data(), 100);
  Octal(0755).copy(&header[100], 8);
  Octal(content.size()).copy(&header[124], 12);
  header[156] = type;
  link.copy(&header[157], 100);
  header.replace(257, 8, {'u', 's', 't', 'a', 'r', '\0', '0', '0'});
  content.resize((content.size() + kRecord - 1) / kRecord * kRecord);
  return header + content;
}

std::string PaxEntry(std::initializer_list<std::string> records) {
  std::string content;
  for (const std::string& record : records) {
    content.append(std::to_string(record.size() + 4)).append(" ").append(record) += '\n';
  }
  return TarEntry("pax", 'x', content);
}

std::string WithChecksums(std::string tar) {
  for (size_t at = 0; at + kRecord <= tar.size(); at += kRecord) {
    if (tar.compare(at + 257, 5, "ustar") != 0) continue;
    tar.replace(at + 148, 8, 8, ' ');
    const auto* header = reinterpret_cast<const unsigned char*>(&tar[at]);
    Octal(std::accumulate(header, header + kRecord, 0U)).copy(&tar[at + 148], 6);
  }
  return tar;
}

std::string Gzipped(std::string text) {
  constexpr int kWithGzipHeader = 16;
  std::string packed((2 * text.size()) + 64, '\0');
  z_stream stream{.next_in = reinterpret_cast<Bytef*>(text.data()),
                  .avail_in = static_cast<uInt>(text.size()),
                  .next_out = reinterpret_cast<Bytef*>(packed.data()),
                  .avail_out = static_cast<uInt>(packed.size())};
  deflateInit2(&stream, 1, Z_DEFLATED, 9 + kWithGzipHeader, 1, Z_DEFAULT_STRATEGY);
  deflate(&stream, Z_FINISH);
  deflateEnd(&stream);
  return packed.substr(0, stream.total_out);
}

}  // namespace dsec::fuzz
