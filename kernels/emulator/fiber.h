// A context switch that saves registers only. swapcontext also makes a system call, which is 50 times slower.
#pragma once
#include <cstdint>
#include <cstring>

// Saves the running context's stack pointer in *from and resumes the context `to`.
extern "C" __attribute__((visibility("hidden"))) void nw_switch(void** from, void* to);

#if defined(__x86_64__)
asm(R"(
  .pushsection .text
  .globl nw_switch
  .hidden nw_switch
  .type nw_switch, @function
nw_switch:
  pushq %rbp
  pushq %rbx
  pushq %r12
  pushq %r13
  pushq %r14
  pushq %r15
  movq %rsp, (%rdi)
  movq %rsi, %rsp
  popq %r15
  popq %r14
  popq %r13
  popq %r12
  popq %rbx
  popq %rbp
  ret
  .popsection
)");
// Six registers, the address to resume at, and one word that aligns the stack as after a call.
constexpr int kFrameWords = 8, kResumeWord = 6;
#elif defined(__aarch64__)
asm(R"(
  .pushsection .text
  .balign 4
  .globl nw_switch
  .hidden nw_switch
  .type nw_switch, %function
nw_switch:
  sub sp, sp, #160
  stp x19, x20, [sp, #0]
  stp x21, x22, [sp, #16]
  stp x23, x24, [sp, #32]
  stp x25, x26, [sp, #48]
  stp x27, x28, [sp, #64]
  stp x29, x30, [sp, #80]
  stp d8, d9, [sp, #96]
  stp d10, d11, [sp, #112]
  stp d12, d13, [sp, #128]
  stp d14, d15, [sp, #144]
  mov x2, sp
  str x2, [x0]
  mov sp, x1
  ldp x19, x20, [sp, #0]
  ldp x21, x22, [sp, #16]
  ldp x23, x24, [sp, #32]
  ldp x25, x26, [sp, #48]
  ldp x27, x28, [sp, #64]
  ldp x29, x30, [sp, #80]
  ldp d8, d9, [sp, #96]
  ldp d10, d11, [sp, #112]
  ldp d12, d13, [sp, #128]
  ldp d14, d15, [sp, #144]
  add sp, sp, #160
  ret
  .popsection
)");
constexpr int kFrameWords = 20, kResumeWord = 11;
#else
#error "the emulator supports x86-64 and arm64"
#endif

// A context that starts in `entry`, which must never return. `top` is 16-byte aligned.
inline void* new_context(char* top, void (*entry)()) {
  uintptr_t* frame = reinterpret_cast<uintptr_t*>(top) - kFrameWords;
  memset(frame, 0, kFrameWords * sizeof *frame);
  frame[kResumeWord] = reinterpret_cast<uintptr_t>(entry);
  return frame;
}
