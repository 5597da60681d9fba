/* Does what another memory profiler does when it stops: points a library's slots for a symbol back
 * at the real function. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static void take_in(const struct link_map *library, const char *symbol, int table, int size) {
    uintptr_t values[DT_NUM] = {0}, page = (uintptr_t)sysconf(_SC_PAGESIZE);
    for (const Elf64_Dyn *entry = library->l_ld; entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag < DT_NUM) values[entry->d_tag] = entry->d_un.d_val;
    const Elf64_Rela *entries = (const Elf64_Rela *)values[table];
    const Elf64_Sym *symbols = (const Elf64_Sym *)values[DT_SYMTAB];
    for (size_t i = 0; i < values[size] / sizeof *entries; i++) {
        uintptr_t name = values[DT_STRTAB] + symbols[ELF64_R_SYM(entries[i].r_info)].st_name;
        if (strcmp((const char *)name, symbol) != 0) continue;
        uintptr_t slot = library->l_addr + entries[i].r_offset;
        mprotect((void *)(slot & -page), page, PROT_READ | PROT_WRITE);
        *(void **)slot = dlsym(RTLD_DEFAULT, symbol);
    }
}

void take_slot(const char *name, const char *symbol) {
    for (const struct link_map *library = _r_debug.r_map; library; library = library->l_next) {
        if (!strstr(library->l_name, name)) continue;
        take_in(library, symbol, DT_JMPREL, DT_PLTRELSZ);
        take_in(library, symbol, DT_RELA, DT_RELASZ);
    }
}
