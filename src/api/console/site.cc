#include "api/console/site.h"

#define ZLIB_CONST
#include <fmt/core.h>
#include <zlib.h>

#include <algorithm>

#include "base/sha256.h"
#include "base/text.h"

namespace dsec::console {
namespace {

// `more_styles` follows the styles' own source.
http::Pairs SiteHeaders(std::string_view more_styles, const char* caching) {
  return {
      {"Content-Security-Policy",
       fmt::format("default-src 'none'; script-src 'self'; style-src 'self'{}; "
                   "img-src 'self' blob:; connect-src 'self'; base-uri 'none'; "
                   "form-action 'none'; frame-ancestors 'none'; "
                   "require-trusted-types-for 'script'",
                   more_styles)},
      {"X-Content-Type-Options", "nosniff"},
      {"Cross-Origin-Opener-Policy", "same-origin"},
      {"Cross-Origin-Resource-Policy", "same-origin"},
      // A sandbox's host name can be a sibling of this one, which may otherwise share a process.
      {"Origin-Agent-Cluster", "?1"},
      {"Referrer-Policy", "no-referrer"},
      {"Cache-Control", caching},
      // With the last of these, a sandbox answers for the same URL.
      {"Vary", "Accept-Encoding, E2b-Sandbox-Port"}};
}

// The terminal makes style elements.
http::Response PageWithNonce() {
  constexpr std::string_view kMark = "{{nonce}}";
  const std::string nonce = RandomHex(16);
  std::string page(ConsolePage());
  for (size_t at = 0; (at = page.find(kMark, at)) != std::string::npos;) {
    page.replace(at, kMark.size(), nonce);
  }
  return {200, "text/html; charset=utf-8", std::move(page),
          SiteHeaders(" 'nonce-" + nonce + "'", "no-store")};
}

Result<std::string> Gzip(std::string_view bytes) {
  constexpr int kWithGzipHeader = 16;
  constexpr int kMemoryLevel = 8;
  const Failure failed = Fail(Code::kInternal, "cannot compress a file of the console");
  z_stream stream{};
  if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, MAX_WBITS + kWithGzipHeader,
                   kMemoryLevel, Z_DEFAULT_STRATEGY) != Z_OK) {
    return failed;
  }
  std::string packed(deflateBound(&stream, bytes.size()), '\0');
  stream.next_in = reinterpret_cast<const Bytef*>(bytes.data());
  stream.avail_in = bytes.size();
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = packed.size();
  const int status = deflate(&stream, Z_FINISH);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  if (status != Z_STREAM_END) return failed;
  return packed;
}

bool TakesGzip(const http::Request& request) {
  const std::string accepted = Lowercase(request.Header("Accept-Encoding"));
  return std::ranges::any_of(Split(accepted, ','), [](std::string_view offer) {
    const size_t weight = offer.find("q=");
    return Trim(offer.substr(0, offer.find(';'))) == "gzip" &&
           (weight == std::string_view::npos ||
            offer.find_first_of("123456789", weight) != std::string_view::npos);
  });
}

}  // namespace

Result<http::Response> Site::Answer(const http::Request& request) {
  if (request.method != "GET" && request.method != "HEAD") {
    return Fail(Code::kUnsupported, "the console's files take GET or HEAD; the API is under /v1");
  }
  if (request.path == "/") return PageWithNonce();
  const auto asset = std::ranges::find(assets_, request.path, &Asset::path);
  if (asset == assets_.end()) return Fail(Code::kNotFound, "the console has no such file");
  return AnswerWith(*asset, request);
}

Result<http::Response> Site::AnswerWith(Asset& asset, const http::Request& request) {
  if (asset.hash.empty()) {
    constexpr size_t kDigits = 32;
    DSEC_LET(asset.gzipped, Gzip(asset.bytes));
    asset.hash = Sha256Hex(asset.bytes).substr(0, kDigits);
  }
  const bool gzip = TakesGzip(request);
  const std::string_view body = gzip ? asset.gzipped : asset.bytes;
  const std::string tag = fmt::format("\"{}{}\"", asset.hash, gzip ? "-gzip" : "");
  // The names stay the same across an upgrade, so a browser must ask each time.
  http::Response response{.content_type = asset.type, .headers = SiteHeaders("", "no-cache")};
  response.headers.emplace_back("ETag", tag);
  if (request.Header("If-None-Match").find(tag) != std::string_view::npos) {
    response.status = 304;
    response.unsent_size = body.size();
    return response;
  }
  if (gzip) response.headers.emplace_back("Content-Encoding", "gzip");
  response.body = body;
  return response;
}

}  // namespace dsec::console
