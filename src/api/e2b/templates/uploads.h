#pragma once

#include <map>
#include <memory>
#include <string>

#include "base/loop.h"
#include "model/byte_source.h"

namespace dsec::e2b::templates {

// The server's own folder for what builds need for a while. A restart empties it.
class Scratch {
 public:
  // A path that is removed, with all beneath it, when its last holder lets go.
  struct Place {
    std::string path;
    int64_t bytes = 0;  // That have been claimed for it.
  };

  Scratch(std::string folder, int64_t room) : folder_(std::move(folder)), room_(room) {}

  Result<> Clear() const;
  std::shared_ptr<Place> NewPlace();
  // Fails once all places together would be larger than the room.
  Result<> Claim(Place& place, int64_t bytes);
  Workers& Threads() { return workers_; }

 private:
  const std::string folder_;
  const int64_t room_;
  int64_t used_ = 0;
  Workers workers_{2};
};

// A template's uploads, by the client's hash. Its unfinished builds share and hold them.
using Files = std::map<std::string, std::shared_ptr<Scratch::Place>>;

class Uploads {
 public:
  explicit Uploads(Scratch& scratch) : scratch_(scratch) {}

  // Returns the token that lets anybody upload this one file for a while.
  Result<std::string> Invite(const std::shared_ptr<Files>& files, const std::string& hash);
  Task<> Take(std::string token, ByteSource& body);

 private:
  struct Invitation {
    std::weak_ptr<Files> files;
    std::string hash;
    double until = 0;

    bool Lapsed() const;
  };

  Task<> Store(ByteSource& body, Scratch::Place& place);

  Scratch& scratch_;
  std::map<std::string, Invitation> invitations_;  // By the token's digest.
};

}  // namespace dsec::e2b::templates
