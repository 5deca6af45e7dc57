#pragma once

#include <string>

namespace dsec {

// Who is asking. Every record belongs to a project, and a caller sees only its own project's.
struct Caller {
  std::string project;
  std::string request_id;  // For logs.
  // Both are set if the key is a worker's. It then sees only that job's other sandboxes.
  std::string worker;
  std::string job;
};

}  // namespace dsec
