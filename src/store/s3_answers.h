#pragma once

#include <optional>
#include <string>
#include <vector>

#include "store/object_store.h"

// The XML in which S3 answers.
namespace dsec::store {

// Both are empty if the body is no error of S3's.
struct S3Refusal {
  std::string code;
  std::string message;
};
S3Refusal RefusalIn(const std::string& body);

struct S3Page {
  std::vector<Object> objects;  // With their keys in full.
  std::string next;             // The token of the next page; empty on the last.
};
// A clean-up removes what is listed and what no listed root needs. So this is empty for a page with
// a key outside `prefix`, and for one that is not the last and leads to no other.
std::optional<S3Page> PageIn(const std::string& body, const std::string& prefix);

}  // namespace dsec::store
