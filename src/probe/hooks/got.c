#include <Python.h>

#include "probe/hooks/got.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>

#include "base/map.h"
#include "base/vec.h"
#include "probe/hooks/audit.h"

#if defined(__x86_64__)
enum { JUMP_SLOT = R_X86_64_JUMP_SLOT, GLOBAL_DATA = R_X86_64_GLOB_DAT };
#elif defined(__aarch64__)
enum { JUMP_SLOT = R_AARCH64_JUMP_SLOT, GLOBAL_DATA = R_AARCH64_GLOB_DAT };
#else
#error "whyoom supports x86-64 and 64-bit Arm"
#endif

typedef struct {
    char *path;
    uintptr_t base, relro_start, relro_end;
    const Elf64_Dyn *dynamic;
    bool is_interpreter;
} library;

typedef WO_VEC(library) libraries;

typedef struct {
    const library *owner;
    void *handle;
    const Elf64_Sym *symbols;
    const char *strings;
    WO_VEC(const wo_hook *) hooks;
} patching;

static wo_map patched;

static const char *file_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static bool is_named(const library *self, const char *start) {
    if (strcmp(start, WO_INTERPRETER) == 0) return self->is_interpreter;
    return strncmp(file_name(self->path), start, strlen(start)) == 0;
}

static uint64_t identity(const char *path, uintptr_t base) {
    return wo_hash_bytes(base, path, strlen(path));
}

/* This runs under the loader's lock, so it must not unwind: it only fills the room that it has. */
static int list_library(struct dl_phdr_info *info, size_t Py_UNUSED(size), void *argument) {
    libraries *found = argument;
    if (wo_map_get(&patched, identity(info->dlpi_name, info->dlpi_addr))) return 0;
    library self = {.base = info->dlpi_addr};
    for (const Elf64_Phdr *part = info->dlpi_phdr; part < info->dlpi_phdr + info->dlpi_phnum;
         part++) {
        uintptr_t start = self.base + part->p_vaddr;
        if (part->p_type == PT_DYNAMIC) self.dynamic = (const Elf64_Dyn *)start;
        if (part->p_type == PT_GNU_RELRO) {
            self.relro_start = start;
            self.relro_end = start + part->p_memsz;
        }
        if (part->p_type != PT_LOAD) continue;
        if ((uintptr_t)&patched - start < part->p_memsz) return 0;
        self.is_interpreter |= (uintptr_t)&Py_IsInitialized - start < part->p_memsz;
    }
    self.path = self.dynamic ? strdup(info->dlpi_name) : NULL;
    if (self.path) found->at[found->len++] = self;
    return found->len == found->cap;
}

/* The loader protects whole pages of the RELRO segment, and leaves a last part page writable. */
static void write_slot(const library *owner, uintptr_t slot, wo_function hook) {
    uintptr_t size = (uintptr_t)sysconf(_SC_PAGESIZE), page = slot & -size;
    bool is_protected = page >= (owner->relro_start & -size) && page < (owner->relro_end & -size);
    if (is_protected && mprotect((void *)page, size, PROT_READ | PROT_WRITE) != 0) return;
    __atomic_store_n((wo_function *)slot, hook, __ATOMIC_RELEASE);
    if (is_protected) mprotect((void *)page, size, PROT_READ);
}

static bool matches(const char *pattern, const char *name) {
    for (; *pattern == *name && *name; pattern++) name++;
    return *pattern == *name || *pattern == '*';
}

static void patch_table(const patching *self, const Elf64_Rela *entry, size_t count) {
    for (; entry && count--; entry++) {
        uint32_t type = ELF64_R_TYPE(entry->r_info);
        if (type != JUMP_SLOT && type != GLOBAL_DATA) continue;
        const Elf64_Sym *symbol = &self->symbols[ELF64_R_SYM(entry->r_info)];
        const char *name = self->strings + symbol->st_name;
        WO_EACH (candidate, self->hooks) {
            const wo_hook *hook = *candidate;
            if (!matches(hook->symbol, name)) continue;
            /* A library that defines an allocator's function is that allocator. */
            if (symbol->st_shndx != SHN_UNDEF && !hook->real) break;
            if (hook->real && !*hook->real) *hook->real = (wo_function)dlsym(self->handle, name);
            wo_audit_slot(name, (wo_function *)(self->owner->base + entry->r_offset), hook->hook);
            if (!hook->real || *hook->real)
                write_slot(self->owner, self->owner->base + entry->r_offset, hook->hook);
            break;
        }
    }
}

static void patch_tables(patching *self) {
    uintptr_t values[DT_NUM] = {0}, relative = 0, base = self->owner->base;
    for (const Elf64_Dyn *entry = self->owner->dynamic; entry->d_tag != DT_NULL; entry++) {
        if (entry->d_tag > 0 && entry->d_tag < DT_NUM) values[entry->d_tag] = entry->d_un.d_val;
        if (entry->d_tag == DT_RELACOUNT) relative = entry->d_un.d_val;
    }
    const int addresses[] = {DT_SYMTAB, DT_STRTAB, DT_JMPREL, DT_RELA};
    for (size_t i = 0; i < WO_COUNT(addresses); i++)
        if (values[addresses[i]] && values[addresses[i]] < base) values[addresses[i]] += base;
    if (!values[DT_SYMTAB] || !values[DT_STRTAB]) return;
    self->symbols = (const Elf64_Sym *)values[DT_SYMTAB];
    self->strings = (const char *)values[DT_STRTAB];
    patch_table(self, (const Elf64_Rela *)values[DT_JMPREL],
                values[DT_PLTRELSZ] / sizeof(Elf64_Rela));
    if (values[DT_RELA])
        patch_table(self, (const Elf64_Rela *)values[DT_RELA] + relative,
                    values[DT_RELASZ] / sizeof(Elf64_Rela) - relative);
}

static void patch_library(const library *owner, const wo_hook_set *sets, size_t count) {
    if (is_named(owner, "libc.so") || is_named(owner, "ld-") || is_named(owner, "linux-") ||
        is_named(owner, "libpthread") || is_named(owner, "libdl."))
        return;
    wo_audit_library(file_name(owner->path), owner->is_interpreter);
    /* The handle keeps it loaded, and waits for another thread that is still loading it. */
    patching self = {.owner = owner,
                     .handle = dlopen(*owner->path ? owner->path : NULL, RTLD_LAZY | RTLD_NOLOAD)};
    if (!self.handle) return;
    for (const wo_hook_set *set = sets; set < sets + count; set++)
        for (const wo_hook *hook = set->hooks; hook < set->hooks + set->count; hook++)
            if ((!hook->only || is_named(owner, hook->only)) &&
                !(hook->except && is_named(owner, hook->except)))
                WO_PUSH(self.hooks, hook);
    patch_tables(&self);
    WO_FREE(self.hooks);
    dlclose(self.handle);
}

static int count_loads(struct dl_phdr_info *info, size_t Py_UNUSED(size), void *loads) {
    *(unsigned long long *)loads = info->dlpi_adds;
    return 1;
}

void wo_patch_libraries(const wo_hook_set *sets, size_t count) {
    static unsigned long long loads;
    unsigned long long before = loads;
    dl_iterate_phdr(count_loads, &loads);
    if (loads == before) return;
    library room[256];
    libraries found = {room, 0, WO_COUNT(room)};
    do {
        found.len = 0;
        dl_iterate_phdr(list_library, &found);
        WO_EACH (owner, found) {
            *wo_map_slot(&patched, identity(owner->path, owner->base)) = true;
            patch_library(owner, sets, count);
            free(owner->path);
        }
    } while (found.len == found.cap);
    dlerror();
}

wo_function wo_find_function(const char *name, const char *symbol) {
    void *handle = dlopen(name, RTLD_LAZY | RTLD_NOLOAD);
    wo_function function = handle ? (wo_function)dlsym(handle, symbol) : NULL;
    if (handle) dlclose(handle);
    dlerror();
    return function;
}
