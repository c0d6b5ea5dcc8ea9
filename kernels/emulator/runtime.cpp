// The emulator's entry points: launches, the synchronisation that kernels call, and fault reports.
#include <link.h>
#include <setjmp.h>
#include <signal.h>
#include <time.h>
#include <ucontext.h>

#include <algorithm>
#include <cstdio>

#include "block.h"
#include "fences.h"

// Keep these three in step with runtime.py.
enum Outcome { kFinished, kStrayAccess, kTrapped };

struct Launch {
  void (*kernel)(void**);
  void** arguments;
  char* static_shared;  // any address in the module's thread-local storage
  dim3 grid, block;
  unsigned shared_bytes;
  unsigned reversed;
};

struct Report {
  double seconds;
  const char* buffer;  // the start of the buffer that was overrun, if one was
  long long offset;
  unsigned long long faults;
  char text[400];  // the first fault
};

constexpr size_t kSharedBytes = 256 << 10;
// Blocks after these find what the last block left in shared memory, as on a GPU. Poisoning is slow.
constexpr unsigned kPoisonedBlocks = 64;

namespace {

sigjmp_buf abandon;
Report* report;
bool any_breached;

void describe(const char* what) {
  snprintf(report->text, sizeof report->text, "%s, in block (%u, %u, %u), thread (%u, %u, %u)", what,
           blockIdx.x, blockIdx.y, blockIdx.z, threadIdx.x, threadIdx.y, threadIdx.z);
}

bool first_fault(const Buffer* buffer = nullptr, const char* address = nullptr) {
  if (report->faults++) return false;
  report->buffer = buffer ? buffer->data : nullptr;
  report->offset = buffer ? address - buffer->data : 0;
  return true;
}

const char* access_kind([[maybe_unused]] void* context) {
#if defined(__x86_64__)
  return static_cast<ucontext_t*>(context)->uc_mcontext.gregs[REG_ERR] & 2 ? "write" : "read";
#else
  return "access";
#endif
}

// An access to a fence is recorded and then allowed, so that its effect on the outputs is seen too.
void on_signal(int signal, siginfo_t* info, void* context) {
  if (signal == SIGFPE) nw_trap("integer division by zero");
  if (signal == SIGILL) nw_trap("illegal instruction");
  char* address = static_cast<char*>(info->si_addr);
  if (Buffer* buffer = buffer_around(address)) {
    if (first_fault(buffer, address)) describe(access_kind(context));
    char* page = address - reinterpret_cast<uintptr_t>(address) % page_size;
    if (mprotect(page, page_size, PROT_READ | PROT_WRITE)) siglongjmp(abandon, kStrayAccess);
    memset(page, kPoison, page_size);
    any_breached = buffer->breached = true;
    return;
  }
  // For an address that x86-64 cannot represent, the kernel reports none.
  const bool null = info->si_code != SI_KERNEL && reinterpret_cast<uintptr_t>(address) < kFenceBytes;
  if (first_fault()) describe(null ? "access through a null pointer" : "access far outside every buffer");
  siglongjmp(abandon, kStrayAccess);
}

// Catches faults for as long as it lives, on a stack of its own in case a fiber's has overflowed.
class Catcher {
  static constexpr int kSignals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL};
  struct sigaction previous[4];
  stack_t previous_stack;

 public:
  Catcher() {
    static const stack_t stack = {reserve(kStackBytes, PROT_READ | PROT_WRITE), 0, kStackBytes};
    sigaltstack(&stack, &previous_stack);
    struct sigaction action = {};
    action.sa_sigaction = on_signal;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK;
    for (int i = 0; i < 4; ++i) sigaction(kSignals[i], &action, &previous[i]);
  }
  ~Catcher() {
    for (int i = 0; i < 4; ++i) sigaction(kSignals[i], &previous[i], nullptr);
    sigaltstack(&previous_stack, nullptr);
  }
};

struct Span {
  char* start;
  size_t bytes;
};

// `__shared__` is `thread_local` here, so a module's static shared memory is its thread-local block.
int find_shared(dl_phdr_info* info, size_t, void* data) {
  Span& span = *static_cast<Span*>(data);
  char* start = static_cast<char*>(info->dlpi_tls_data);
  for (int i = 0; start && i < info->dlpi_phnum; ++i) {
    const auto& header = info->dlpi_phdr[i];
    if (header.p_type != PT_TLS || span.start < start || span.start >= start + header.p_memsz) continue;
    span = {start, header.p_memsz};
    return 1;
  }
  return 0;
}

char* new_stacks() {
  char* stacks = reserve(kMaxThreads * kStackBytes, PROT_READ | PROT_WRITE);
  for (unsigned i = 0; i < kMaxThreads; ++i) mprotect(stacks + i * kStackBytes, page_size, PROT_NONE);
  return stacks;
}

double cpu_seconds() {
  timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return now.tv_sec + 1e-9 * now.tv_nsec;
}

void run_grid(const Launch& launch) {
  Span shared = {launch.static_shared, 0};
  dl_iterate_phdr(find_shared, &shared);
  const unsigned long long plane = 1ull * gridDim.x * gridDim.y, blocks = plane * gridDim.z;
  const double start = cpu_seconds();
  for (unsigned long long turn = 0; turn < blocks; ++turn) {
    const unsigned long long at = launch.reversed ? blocks - 1 - turn : turn;
    blockIdx = {unsigned(at % gridDim.x), unsigned(at % plane / gridDim.x), unsigned(at / plane)};
    if (turn < kPoisonedBlocks) {
      memset(shared.start, kPoison, shared.bytes);
      memset(nw_dynamic_shared, kPoison, launch.shared_bytes);
    }
    block.reversed = (turn + launch.reversed) % 2;
    run_block();
  }
  report->seconds = cpu_seconds() - start;
}

struct SourceLine {
  const char* file;
  unsigned line, column;
};

}  // namespace

extern "C" {

uint3 threadIdx, blockIdx;
dim3 blockDim, gridDim;
unsigned nw_lane;
NwExchange nw_exchanged;
char* const nw_dynamic_shared = allocate(kSharedBytes, kPoison, true);

char* nw_allocate(size_t bytes, int fill, int at_start) { return allocate(bytes, fill, at_start); }

void nw_release(char* data) { release(data); }

// `pointers` are the launch's arrays: the buffers whose gaps it could have written.
int nw_launch(const Launch* launch, char** pointers, int pointer_count, Report* result) {
  static char* const stacks = new_stacks();
  *(report = result) = {};
  block.stacks = stacks;
  block.kernel = launch->kernel;
  block.arguments = launch->arguments;
  gridDim = launch->grid;
  blockDim = launch->block;
  number_threads();
  Buffer& shared = *buffer_around(nw_dynamic_shared);
  if (shared.bytes > launch->shared_bytes)
    memset(shared.data + launch->shared_bytes, kPoison, shared.bytes - launch->shared_bytes);
  shared.bytes = launch->shared_bytes;

  Catcher catcher;
  const int outcome = sigsetjmp(abandon, 1);
  if (outcome == kFinished) run_grid(*launch);

  if (char* written = mend_gaps(shared); written && first_fault())
    snprintf(report->text, sizeof report->text, "write at byte %td of %u bytes of dynamic shared memory",
             written - shared.data, launch->shared_bytes);
  for (int i = 0; i < pointer_count; ++i)
    if (Buffer* buffer = buffer_around(pointers[i]))
      if (char* written = mend_gaps(*buffer); written && first_fault(buffer, written))
        snprintf(report->text, sizeof report->text, "write");
  if (any_breached)
    for (auto& [end, buffer] : buffers)
      if (buffer.breached) close_fences(buffer);
  any_breached = false;
  return outcome;
}

int nw_barrier(int predicate) {
  block.votes += predicate != 0;
  suspend();
  return block.counted;
}

void nw_exchange(unsigned mask, unsigned long long value) {
  if (!(mask >> nw_lane & 1)) nw_trap("a lane ran a warp shuffle or vote whose mask leaves it out");
  block.lanes[nw_lane].mask = mask;
  block.lanes[nw_lane].posted = value;
  block.warp->exchanging |= 1u << nw_lane;
  suspend();
}

unsigned nw_converged() {
  block.warp->converging |= 1u << nw_lane;
  suspend();
  return block.converged;
}

void nw_yield() {
  block.warp->yielded |= 1u << nw_lane;
  suspend();
}

void nw_trap(const char* reason) {
  describe(reason);
  siglongjmp(abandon, kTrapped);
}

// Kernels are compiled with -fsanitize=alignment,bounds, whose checks call these two.
void __ubsan_handle_type_mismatch_v1(const SourceLine* where, void*) {
  char what[300];
  snprintf(what, sizeof what, "misaligned address at %s:%u", basename(where->file), where->line);
  nw_trap(what);
}

void __ubsan_handle_out_of_bounds(const SourceLine* where, void*) {
  char what[300];
  snprintf(what, sizeof what, "index outside a fixed-size array at %s:%u", basename(where->file), where->line);
  if (first_fault()) describe(what);
  siglongjmp(abandon, kStrayAccess);
}
}
