// What a compiled kernel and the emulator's runtime know of each other.
#pragma once

struct uint3 {
  unsigned x, y, z;
};

struct dim3 {
  unsigned x, y, z;
  constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};

// The values that the lanes of one warp brought to a shuffle or vote.
struct NwExchange {
  unsigned long long values[32];
  unsigned lanes[32];  // for each lane, the lanes that took part with it
};

extern "C" {
// One thread runs at a time, so these are plain globals that the runtime sets at each switch.
extern uint3 threadIdx, blockIdx;
extern dim3 blockDim, gridDim;
extern unsigned nw_lane;
extern NwExchange nw_exchanged;
extern char* const nw_dynamic_shared;

// Waits for the block. Returns how many threads passed a true predicate.
int nw_barrier(int predicate);
// Waits for the lanes in `mask`; their values are then in nw_exchanged.
void nw_exchange(unsigned mask, unsigned long long value);
// The lanes that reached this call together.
unsigned nw_converged();
// Lets the block's other threads run, for a thread that spins on a lock.
void nw_yield();
[[noreturn]] void nw_trap(const char* reason);
}
