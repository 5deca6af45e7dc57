#pragma once

#include <string>

// For connections that carry files, where each copy of the bytes shows in the speed.
namespace dsec::wire {

// What precedes `size` bytes to make them a kData.
std::string DataHead(size_t size);

// Lets a whole kData wait in the socket, so that its two ends need not take turns.
void MakeRoomForData(int socket);

}  // namespace dsec::wire
