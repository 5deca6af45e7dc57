#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "model/byte_source.h"

namespace dsec::e2b {

// Reads multipart/form-data in flat memory. As a ByteSource it is the present part's content.
class Multipart : public ByteSource {
 public:
  struct Part {
    std::string name;
    std::string file_name;
  };

  // Empty if the type names none.
  static std::string BoundaryIn(std::string_view content_type);
  Multipart(ByteSource& body, std::string_view boundary)
      : body_(body), delimiter_("\r\n--" + std::string(boundary)) {}

  // Skips what is left of the present part. Empty after the last.
  Task<std::optional<Part>> Next();
  Task<std::string> Read() override;

 private:
  Task<> ReadMore();

  ByteSource& body_;
  std::string delimiter_;
  std::string buffer_ = "\r\n";  // The first delimiter has none before it.
};

}  // namespace dsec::e2b
