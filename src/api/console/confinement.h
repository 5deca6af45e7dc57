#pragma once

#include "api/e2b/passing.h"

namespace dsec::console {

// Makes a response inert in a browser, whoever chose its body and headers: it is no script, page or
// frame of this origin, no cache keeps it, and it leaves no setting behind.
void Confine(http::Pairs& headers);

// An exchange whose response is confined.
class Confined : public e2b::Restated {
 public:
  explicit Confined(http::Exchange& real) : Restated(real, real.Head()) {}

  Task<> Send(http::Response response) override {
    Confine(response.headers);
    return Restated::Send(std::move(response));
  }
  using Restated::Stream;
  void Stream(http::Response head) override {
    Confine(head.headers);
    Restated::Stream(std::move(head));
  }
  Task<> Tunnel(std::string_view protocol, http::Channel& far, http::Pairs headers) override {
    Confine(headers);
    return Restated::Tunnel(protocol, far, std::move(headers));
  }
};

}  // namespace dsec::console
