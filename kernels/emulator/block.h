// Runs one block. Each warp runs alone up to the next block barrier, so a missing barrier shows every time.
#pragma once
#include "abi.h"
#include "fiber.h"

constexpr unsigned kMaxThreads = 1024;
constexpr size_t kStackBytes = 256 << 10;

// One bit per lane in each field.
struct Warp {
  unsigned alive, ready, exchanging, converging, yielded;
};

struct Fiber {
  void* context;
  uint3 index;
  unsigned mask;
  unsigned long long posted;
};

inline struct Block {
  void (*kernel)(void**);
  void** arguments;
  bool reversed;  // warps, and lanes within them, take their turns from the last to the first
  char* stacks;
  void* scheduler;
  Warp warps[kMaxThreads / 32], *warp;
  Fiber fibers[kMaxThreads], *lanes;
  int votes, counted;
  unsigned converged;
} block;

// Switches to the warp's next ready lane, or to the scheduler if there is none.
inline void pass_on(void** from) {
  unsigned& ready = block.warp->ready;
  if (!ready) return nw_switch(from, block.scheduler);
  nw_lane = block.reversed ? 31 - __builtin_clz(ready) : __builtin_ctz(ready);
  ready &= ~(1u << nw_lane);
  threadIdx = block.lanes[nw_lane].index;
  nw_switch(from, block.lanes[nw_lane].context);
}

inline void suspend() { pass_on(&block.lanes[nw_lane].context); }

[[noreturn]] inline void thread_main() {
  block.kernel(block.arguments);
  block.warp->alive &= ~(1u << nw_lane);
  suspend();
  __builtin_unreachable();
}

// Readies every lane whose partners have all arrived.
inline void complete_exchanges(Warp& warp) {
  for (unsigned rest = warp.exchanging; rest; rest &= rest - 1) {
    const int lane = __builtin_ctz(rest);
    const unsigned partners = block.lanes[lane].mask & warp.alive;
    if (partners & ~warp.exchanging) continue;
    nw_exchanged.values[lane] = block.lanes[lane].posted;
    nw_exchanged.lanes[lane] = partners;
    warp.ready |= 1u << lane;
  }
  warp.exchanging &= ~warp.ready;
}

inline void run_warp(unsigned index) {
  Warp& warp = *(block.warp = &block.warps[index]);
  block.lanes = &block.fibers[32 * index];
  while (warp.ready) {
    pass_on(&block.scheduler);
    complete_exchanges(warp);
    block.converged = warp.converging;
    warp.ready |= warp.converging;
    warp.converging = 0;
  }
  if (warp.exchanging && !warp.yielded)
    nw_trap("deadlock: a warp shuffle or vote names lanes that wait elsewhere");
}

inline void run_block() {
  const unsigned threads = blockDim.x * blockDim.y * blockDim.z, warps = (threads + 31) / 32;
  for (unsigned thread = 0; thread < threads; ++thread) {
    // Staggered, or the tops of all the stacks would compete for one cache set.
    char* top = block.stacks + (thread + 1) * kStackBytes - thread % 128 * 448;
    block.fibers[thread].context = new_context(top, thread_main);
  }
  for (unsigned index = 0; index < warps; ++index) {
    const unsigned lanes = threads - 32 * index >= 32 ? ~0u : (1u << threads % 32) - 1;
    block.warps[index] = {lanes, lanes, 0, 0, 0};
  }
  block.votes = 0;
  for (bool alive = true; alive;) {
    bool spinning = false;
    alive = false;
    for (unsigned turn = 0; turn < warps; ++turn) {
      run_warp(block.reversed ? warps - 1 - turn : turn);
      spinning |= block.warp->yielded != 0;
      alive |= block.warp->alive != 0;
    }
    // With no thread spinning, every live thread waits at the barrier.
    for (unsigned index = 0; index < warps; ++index) {
      Warp& warp = block.warps[index];
      warp.ready = spinning ? warp.yielded : warp.alive;
      warp.yielded = 0;
    }
    if (spinning) continue;
    block.counted = block.votes;
    block.votes = 0;
  }
}

inline void number_threads() {
  Fiber* fiber = block.fibers;
  for (unsigned z = 0; z < blockDim.z; ++z)
    for (unsigned y = 0; y < blockDim.y; ++y)
      for (unsigned x = 0; x < blockDim.x; ++x) fiber++->index = {x, y, z};
}
