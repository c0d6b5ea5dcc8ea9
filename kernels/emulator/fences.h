// Device memory: each buffer lies against a region that faults, and the gap to its other fence is poisoned.
#pragma once
#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstring>
#include <map>

// All ones is NaN in every floating-point format.
constexpr unsigned char kPoison = 0xFF;
// Address space only. Wide enough that an index which is off by many rows still lands in it.
constexpr size_t kFenceBytes = 16 << 20;
// What a 128-bit access needs. A real allocator aligns to 256, which would hide short overruns.
constexpr size_t kAlignment = 16;

struct Buffer {
  char* data;
  size_t bytes;
  char* pages;  // the accessible pages that hold the data
  size_t page_bytes;
  bool breached;  // a page of the fence was opened to let a kernel go on
};

inline const size_t page_size = sysconf(_SC_PAGESIZE);
// Keyed by the end of the mapping. Never destroyed, as arrays are freed during the interpreter's exit.
inline auto& buffers = *new std::map<char*, Buffer>;

inline size_t round_up(size_t value, size_t step) { return (value + step - 1) / step * step; }

inline char* reserve(size_t bytes, int protection) {
  void* at = mmap(nullptr, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return at == MAP_FAILED ? nullptr : static_cast<char*>(at);
}

inline Buffer* buffer_around(const void* address) {
  auto found = buffers.upper_bound(const_cast<char*>(static_cast<const char*>(address)));
  if (found == buffers.end() || address < found->second.pages - kFenceBytes) return nullptr;
  return &found->second;
}

inline void close_fences(Buffer& buffer) {
  mprotect(buffer.pages - kFenceBytes, kFenceBytes, PROT_NONE);
  mprotect(buffer.pages + buffer.page_bytes, kFenceBytes, PROT_NONE);
  buffer.breached = false;
}

// Poisons the gaps again. Returns the first byte in them that had been written, or null.
inline char* mend_gaps(Buffer& buffer) {
  char* written = nullptr;
  char* const gaps[2][2] = {{buffer.data + buffer.bytes, buffer.pages + buffer.page_bytes},
                            {buffer.pages, buffer.data}};
  for (auto [from, to] : gaps) {
    const bool uniform = from == to || !memcmp(from, from + 1, to - from - 1);
    if (from == to || (uniform && *from == char(kPoison))) continue;
    for (char* at = from; !written; ++at)
      if (*at != char(kPoison)) written = at;
    memset(from, kPoison, to - from);
  }
  return written;
}

// The buffer touches the fence before it if `at_start`, else the one after.
inline char* allocate(size_t bytes, int fill, bool at_start) {
  const size_t span = round_up(bytes, kAlignment), page_bytes = round_up(span, page_size);
  char* mapping = reserve(page_bytes + 2 * kFenceBytes, PROT_NONE);
  if (!mapping) return nullptr;
  char* pages = mapping + kFenceBytes;
  if (mprotect(pages, page_bytes, PROT_READ | PROT_WRITE)) {
    munmap(mapping, page_bytes + 2 * kFenceBytes);
    return nullptr;
  }
  char* data = pages + (at_start ? 0 : page_bytes - span);
  memset(pages, kPoison, data - pages);
  memset(data, fill, bytes);
  memset(data + bytes, kPoison, pages + page_bytes - data - bytes);
  buffers[pages + page_bytes + kFenceBytes] = {data, bytes, pages, page_bytes, false};
  return data;
}

inline void release(char* data) {
  const Buffer buffer = *buffer_around(data);
  buffers.erase(buffer.pages + buffer.page_bytes + kFenceBytes);
  munmap(buffer.pages - kFenceBytes, buffer.page_bytes + 2 * kFenceBytes);
}
