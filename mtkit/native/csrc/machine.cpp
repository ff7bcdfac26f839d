#include "machine.h"

#include <pthread.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>

#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

namespace mtkit {

extern const Kernels plain, avx2, avx512, neon;

std::vector<const Kernels*> supported_kernels() {
  std::vector<const Kernels*> supported;
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx512vnni") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"))
    supported.push_back(&avx512);
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
    supported.push_back(&avx2);
#elif defined(__aarch64__) && defined(__linux__)
  if (getauxval(AT_HWCAP) & HWCAP_ASIMDDP)
    supported.push_back(&neon);
#elif defined(__aarch64__) && defined(__APPLE__)
  supported.push_back(&neon);
#endif
  supported.push_back(&plain);
  return supported;
}

void* allocate_bytes(Size count) {
  constexpr Size kHugePage = 1 << 21;
  void* memory = nullptr;
  if (posix_memalign(&memory, count >= kHugePage ? kHugePage : 64, std::max<Size>(count, 1)))
    throw std::bad_alloc();
#ifdef MADV_HUGEPAGE
  if (count >= kHugePage)
    madvise(memory, count / kHugePage * kHugePage, MADV_HUGEPAGE);
#endif
  return memory;
}

float* scratch(Scratch buffer, Size floats) {
  struct Allocation {
    Buffer<float> memory;
    Size size = 0;
  };
  thread_local Allocation allocations[size_t(Scratch::count)];
  Allocation& allocation = allocations[size_t(buffer)];
  if (floats > allocation.size)
    allocation = {.memory = allocate<float>(floats), .size = floats};
  return allocation.memory.get();
}

namespace {

constexpr Size kLeastShare = 1 << 16;  // multiply-adds; less is done before a helper could start
constexpr auto kSpin = std::chrono::microseconds(100);

// Ranges are claimed one by one, so a helper that has lost its core to another program holds up
// only the range that it has begun.
struct Job {
  const std::function<void(Size, Size)>& body;
  Size count, step;
  int helpers;
  std::atomic<Size> next{0};
  std::atomic<bool> failed{false};

  void work() noexcept {
    try {
      for (Size begin = 0; (begin = next.fetch_add(step)) < count;)
        body(begin, std::min(begin + step, count));
    } catch (const std::bad_alloc&) {
      failed = true;
    }
  }
};

class Pool {
 public:
  std::atomic<int> workers{0};

  // False if another worker has the helpers.
  bool run(Job& job) {
    std::unique_lock<std::mutex> owner(owner_, std::try_to_lock);
    if (!owner)
      return false;
    for (; started_ < job.helpers; started_++)
      std::thread([this, index = started_] { help(index); }).detach();
    job_ = &job;
    round_++;
    if (sleepers_ > 0) {
      {
        std::lock_guard<std::mutex> lock(sleep_);
      }
      wake_.notify_all();
    }
    job.work();
    job_ = nullptr;
    while (inside_ > 0)
      std::this_thread::yield();
    if (job.failed)
      throw std::bad_alloc();
    return true;
  }

 private:
  [[noreturn]] void help(int index) {
    for (uint64_t seen = 0;;) {
      auto until = std::chrono::steady_clock::now() + kSpin;
      while (round_ == seen && std::chrono::steady_clock::now() < until) {
      }
      if (round_ == seen) {
        std::unique_lock<std::mutex> lock(sleep_);
        sleepers_++;
        wake_.wait(lock, [&] { return round_ != seen; });
        sleepers_--;
      }
      seen = round_;
      inside_++;
      if (Job* job = job_; job && index < job->helpers)
        job->work();
      inside_--;
    }
  }

  std::mutex owner_, sleep_;
  std::condition_variable wake_;
  std::atomic<Job*> job_{nullptr};
  std::atomic<uint64_t> round_{0};
  std::atomic<int> inside_{0}, sleepers_{0};
  int started_ = 0;
};

// A pool is never destroyed, since its threads never end. A forked child has none of those threads,
// and its locks may be held, so it starts a new one.
Pool& pool() {
  static Pool* current = [] {
    pthread_atfork(nullptr, nullptr, [] { current = new Pool; });
    return new Pool;
  }();
  return *current;
}

}  // namespace

Worker::Worker(int cores) : cores_(cores) { pool().workers++; }
Worker::~Worker() { pool().workers--; }

void Worker::parallel_for(Size count, Size cost,
                          const std::function<void(Size, Size)>& body) const {
  Size parts = std::min(count, count * cost / kLeastShare);
  int helpers = int(std::min<Size>(cores_ - pool().workers, parts - 1));
  if (helpers > 0) {
    parts = std::min<Size>(parts, 4 * Size(helpers + 1));
    Job job{.body = body, .count = count, .step = (count + parts - 1) / parts, .helpers = helpers};
    if (pool().run(job))
      return;
  }
  body(0, count);
}

}  // namespace mtkit
