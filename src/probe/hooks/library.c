#include "probe/hooks/library.h"

#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "base/alloc.h"

#if defined(__x86_64__)
enum { JUMP_SLOT = R_X86_64_JUMP_SLOT, GLOBAL_DATA = R_X86_64_GLOB_DAT };
#elif defined(__aarch64__)
enum { JUMP_SLOT = R_AARCH64_JUMP_SLOT, GLOBAL_DATA = R_AARCH64_GLOB_DAT };
#else
#error "whyoom supports x86-64 and 64-bit Arm"
#endif

wo_library wo_library_of(const struct dl_phdr_info *info) {
    wo_library self = {.path = info->dlpi_name, .base = info->dlpi_addr, .start = UINTPTR_MAX};
    for (const Elf64_Phdr *part = info->dlpi_phdr; part < info->dlpi_phdr + info->dlpi_phnum;
         part++) {
        uintptr_t start = self.base + part->p_vaddr;
        if (part->p_type == PT_DYNAMIC) self.dynamic = (const Elf64_Dyn *)start;
        if (part->p_type == PT_GNU_RELRO) {
            self.relro_start = start;
            self.relro_end = start + part->p_memsz;
        }
        if (part->p_type != PT_LOAD) continue;
        self.start = WO_MIN(self.start, start);
        self.end = WO_MAX(self.end, start + part->p_memsz);
    }
    return self;
}

typedef struct {
    const wo_library *owner;
    const Elf64_Sym *symbols;
    const char *strings;
    void (*visit)(wo_slot, void *);
    void *argument;
} walk;

/* Until it is bound, a slot leads to a stub in its own library. */
static void walk_table(const walk *self, const Elf64_Rela *entry, size_t count) {
    uintptr_t base = self->owner->base;
    for (; entry && count--; entry++) {
        uint32_t type = ELF64_R_TYPE(entry->r_info);
        if (type != JUMP_SLOT && type != GLOBAL_DATA) continue;
        const Elf64_Sym *symbol = &self->symbols[ELF64_R_SYM(entry->r_info)];
        wo_function *place = (wo_function *)(base + entry->r_offset);
        uintptr_t target = (uintptr_t)__atomic_load_n(place, __ATOMIC_RELAXED);
        bool is_own = symbol->st_shndx != SHN_UNDEF && target == base + symbol->st_value;
        bool is_lazy = type == JUMP_SLOT && wo_library_has(self->owner, target) && !is_own;
        self->visit((wo_slot){self->strings + symbol->st_name, place, is_lazy}, self->argument);
    }
}

void wo_each_slot(const wo_library *self, void (*visit)(wo_slot, void *), void *argument) {
    uintptr_t values[DT_NUM] = {0}, relative = 0, base = self->base;
    for (const Elf64_Dyn *entry = self->dynamic; entry && entry->d_tag != DT_NULL; entry++) {
        if (entry->d_tag > 0 && entry->d_tag < DT_NUM) values[entry->d_tag] = entry->d_un.d_val;
        if (entry->d_tag == DT_RELACOUNT) relative = entry->d_un.d_val;
    }
    const int addresses[] = {DT_SYMTAB, DT_STRTAB, DT_JMPREL, DT_RELA};
    for (size_t i = 0; i < WO_COUNT(addresses); i++)
        if (values[addresses[i]] && values[addresses[i]] < base) values[addresses[i]] += base;
    if (!values[DT_SYMTAB] || !values[DT_STRTAB]) return;
    walk tables = {self, (const Elf64_Sym *)values[DT_SYMTAB], (const char *)values[DT_STRTAB],
                   visit, argument};
    walk_table(&tables, (const Elf64_Rela *)values[DT_JMPREL],
               values[DT_PLTRELSZ] / sizeof(Elf64_Rela));
    if (values[DT_RELA])
        walk_table(&tables, (const Elf64_Rela *)values[DT_RELA] + relative,
                   values[DT_RELASZ] / sizeof(Elf64_Rela) - relative);
}

/* The loader protects whole pages of the RELRO segment, and leaves a last part page writable. */
void wo_write_slot(const wo_library *owner, wo_function *place, wo_function function) {
    uintptr_t size = (uintptr_t)sysconf(_SC_PAGESIZE), page = (uintptr_t)place & -size;
    bool is_protected = page >= (owner->relro_start & -size) && page < (owner->relro_end & -size);
    if (is_protected && mprotect((void *)page, size, PROT_READ | PROT_WRITE) != 0) return;
    __atomic_store_n(place, function, __ATOMIC_RELEASE);
    if (is_protected) mprotect((void *)page, size, PROT_READ);
}

static pid_t listing_pid; /* the process in which the lock is known to work */

/* Before any fork that could have caught the lock. */
static __attribute__((constructor)) void note_process(void) { listing_pid = getpid(); }

static int stop_at_once(struct dl_phdr_info *info, size_t size, void *unused) {
    (void)info, (void)size, (void)unused;
    return 1;
}

static void *try_listing(void *unused) {
    dl_iterate_phdr(stop_at_once, unused);
    return NULL;
}

static bool start_unseen(pthread_t *thread) {
    sigset_t all, mask;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &mask);
    bool started = pthread_create(thread, NULL, try_listing, NULL) == 0;
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    return started;
}

/* The lock cannot be tried, so in a forked child a thread of ours takes the risk, once. */
bool wo_can_list_libraries(void) {
    static pthread_t scout;
    static pid_t scouted_pid;
    pid_t pid = getpid();
    if (pid == listing_pid) return true;
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    if (pid != scouted_pid) {
        if (!start_unseen(&scout)) return false;
        scouted_pid = pid;
        deadline.tv_sec++;
    }
    if (pthread_timedjoin_np(scout, NULL, &deadline) == 0) listing_pid = pid;
    return pid == listing_pid;
}
