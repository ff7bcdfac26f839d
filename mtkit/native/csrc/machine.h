// What this machine offers: its best kernels, its memory and its cores.
#pragma once

#include <cstdlib>
#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "kernels.h"

namespace mtkit {

inline void require(bool holds, const char* message) {
  if (!holds)
    throw std::invalid_argument(message);
}

// Those that this processor can run, fastest first.
std::vector<const Kernels*> supported_kernels();

struct Free {
  void operator()(void* memory) const { std::free(memory); }
};
template <typename T>
using Buffer = std::unique_ptr<T[], Free>;

void* allocate_bytes(Size count);  // aligned, and not cleared

template <typename T>
Buffer<T> allocate(Size count) {
  return Buffer<T>(static_cast<T*>(allocate_bytes(count * Size(sizeof(T)))));
}

// While one exists, a core counts as taken. Idle cores help with `parallel_for`. So a file gets one
// search on each core, and a single line gets all cores for each product.
class Worker {
 public:
  explicit Worker(int cores);
  ~Worker();
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;

  // Calls body(begin, end) on ranges that cover `count` items, each of about `cost` multiply-adds.
  void parallel_for(Size count, Size cost, const std::function<void(Size, Size)>& body) const;

 private:
  int cores_;
};

}  // namespace mtkit
