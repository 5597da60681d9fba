#include "injector/payload.h"

#include <signal.h>
#include <string.h>

#include "base/alloc.h"

/* The code is followed by their addresses, by a set of all signals, and by the statement. */
static const char *const FUNCTIONS[] = {
    "__errno_location",  "pthread_sigmask",    "pthread_create",
    "pthread_detach",    "Py_AddPendingCall",  "Py_IsInitialized",
    "PyGILState_Ensure", "PyGILState_Release", "PyRun_SimpleStringFlags"};

/* In assembly, because no compiler flag may add a reference to anything outside it. */
__asm__(".pushsection .rodata\n"
        ".set ERRNO, wo_payload_data\n"
        ".set MASK, ERRNO + 8\n"
        ".set CREATE, MASK + 8\n"
        ".set DETACH, CREATE + 8\n"
        ".set ADD_PENDING, DETACH + 8\n"
        ".set IS_INITIALIZED, ADD_PENDING + 8\n"
        ".set ENSURE, IS_INITIALIZED + 8\n"
        ".set RELEASE, ENSURE + 8\n"
        ".set RUN, RELEASE + 8\n"
        ".set ALL_SIGNALS, RUN + 8\n"
        ".set STATEMENT, ALL_SIGNALS + 128\n"
        ".balign 16\n"

        "wo_payload_enter:\n" /* keeps errno, and ends in getpid(), at which the tracer stops it */
        "  push %rbx; push %rbp; push %r12\n"
        "  mov %rdi, %r12\n"
        "  call *ERRNO(%rip); mov %rax, %rbx; mov (%rbx), %ebp\n"
        "  call *%r12\n"
        "  mov %ebp, (%rbx)\n"
        "  pop %r12; pop %rbp; pop %rbx\n"
        "  mov $39, %eax; syscall\n"
        "wo_payload_end:\n"
        "  ret\n"

        "wo_payload_later:\n"
        "  lea wo_payload_now(%rip), %rdi; xor %esi, %esi; jmp *ADD_PENDING(%rip)\n"

        "wo_payload_now:\n"  /* the new thread starts with every signal blocked */
        "  sub $136, %rsp\n" /* a mask, and a pthread_t */
        "  mov $2, %edi; lea ALL_SIGNALS(%rip), %rsi; mov %rsp, %rdx; call *MASK(%rip)\n"
        "  lea 128(%rsp), %rdi; xor %esi, %esi; lea 2f(%rip), %rdx; xor %ecx, %ecx\n"
        "  call *CREATE(%rip); test %eax, %eax; jnz 1f\n"
        "  mov 128(%rsp), %rdi; call *DETACH(%rip)\n"
        "1:mov $2, %edi; mov %rsp, %rsi; xor %edx, %edx; call *MASK(%rip)\n"
        "  add $136, %rsp; xor %eax, %eax; ret\n"

        "2:push %rbx\n" /* the new thread */
        "  call *IS_INITIALIZED(%rip); test %eax, %eax; jz 3f\n"
        "  call *ENSURE(%rip); mov %eax, %ebx\n"
        "  lea STATEMENT(%rip), %rdi; xor %esi, %esi; call *RUN(%rip)\n"
        "  mov %ebx, %edi; call *RELEASE(%rip)\n"
        "3:pop %rbx; xor %eax, %eax; ret\n"

        ".balign 8\n"
        "wo_payload_data:\n"
        ".popsection\n");

extern const char wo_payload_enter[], wo_payload_end[], wo_payload_later[], wo_payload_now[],
    wo_payload_data[];

static uint64_t offset_of(const char *label) {
    return (uintptr_t)label - (uintptr_t)wo_payload_enter;
}

const char *wo_payload_build(wo_payload *payload, const wo_libraries *libraries,
                             const char *statement) {
    *payload = (wo_payload){.end = offset_of(wo_payload_end),
                            .start_now = offset_of(wo_payload_now),
                            .start_later = offset_of(wo_payload_later)};
    wo_buffer_add(&payload->bytes, wo_payload_enter, offset_of(wo_payload_data));
    for (size_t i = 0; i < WO_COUNT(FUNCTIONS); i++) {
        uint64_t address = wo_find_symbol(libraries, FUNCTIONS[i]);
        if (!address) return FUNCTIONS[i];
        wo_buffer_add(&payload->bytes, &address, sizeof address);
    }
    sigset_t all = {0};
    _Static_assert(sizeof all == 128 && SIG_SETMASK == 2, "as the code above has them");
    sigfillset(&all);
    wo_buffer_add(&payload->bytes, &all, sizeof all);
    wo_buffer_add(&payload->bytes, statement, strlen(statement) + 1);
    return NULL;
}
