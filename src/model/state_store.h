#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/task.h"

namespace dsec {

// Small records, each under a project, a kind and a name. Values carry their own format version.
class StateStore {
 public:
  struct Key {
    std::string project;
    std::string kind;
    std::string name;
  };
  struct Record {
    Key key;
    std::string value;
  };
  struct Change {
    Key key;
    std::optional<std::string> value;  // Unset to delete it.
  };

  virtual ~StateStore() = default;

  virtual Task<std::optional<std::string>> Get(Key key) = 0;
  // With `keep_for`, the record is gone after that many seconds.
  virtual Task<> Put(Key key, std::string value, std::optional<double> keep_for) = 0;
  // False if there was no such record.
  virtual Task<bool> Delete(Key key) = 0;
  // By project and name. An empty project means all.
  virtual Task<std::vector<Record>> List(std::string project, std::string kind) = 0;
  // Up to `limit` of that project and kind, whose names come after this one.
  virtual Task<std::vector<Record>> ListAfter(Key key, int limit) = 0;
  // Makes all the changes if `guard` holds, where an unset value means no record. Else it makes
  // none, and returns false.
  virtual Task<bool> Apply(Change guard, std::vector<Change> changes) = 0;
};

}  // namespace dsec
