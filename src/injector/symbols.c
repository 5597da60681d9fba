#include "injector/symbols.h"

#include <link.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LONGEST_NAME = 64, MOST_LIBRARIES = 1 << 16 };

static bool fetch(const wo_libraries *self, uint64_t address, void *out, size_t size) {
    return address && pread(self->memory, out, size, (off_t)address) == (ssize_t)size;
}

static uint64_t auxiliary_value(pid_t pid, uint64_t type) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/auxv", pid);
    FILE *file = fopen(path, "re");
    if (!file) return 0;
    Elf64_auxv_t entry = {0};
    while (fread(&entry, sizeof entry, 1, file) == 1 && entry.a_type != type) {
    }
    fclose(file);
    return entry.a_type == type ? entry.a_un.a_val : 0;
}

/* The first of that type that has those flags; zeroed if there is none. */
static Elf64_Phdr find_segment(const wo_libraries *self, uint64_t table, uint64_t count,
                               uint32_t type, uint32_t flags) {
    Elf64_Phdr segment;
    for (; count-- && fetch(self, table, &segment, sizeof segment); table += sizeof segment)
        if (segment.p_type == type && (segment.p_flags & flags) == flags) return segment;
    return (Elf64_Phdr){0};
}

static uint64_t dynamic_value(const wo_libraries *self, uint64_t dynamic, int64_t tag) {
    Elf64_Dyn entry;
    for (; fetch(self, dynamic, &entry, sizeof entry) && entry.d_tag; dynamic += sizeof entry)
        if (entry.d_tag == tag) return entry.d_un.d_val;
    return 0;
}

wo_libraries wo_libraries_of(pid_t pid, int memory) {
    wo_libraries self = {.memory = memory};
    uint64_t table = auxiliary_value(pid, AT_PHDR), count = auxiliary_value(pid, AT_PHNUM);
    uint64_t base = table - find_segment(&self, table, count, PT_PHDR, 0).p_vaddr;
    uint64_t dynamic = base + find_segment(&self, table, count, PT_DYNAMIC, 0).p_vaddr;
    struct r_debug loader = {0};
    if (fetch(&self, dynamic_value(&self, dynamic, DT_DEBUG), &loader, sizeof loader))
        self.first = (uintptr_t)loader.r_map;
    return self;
}

static uint64_t table_of(const wo_libraries *self, const struct link_map *library, int64_t tag) {
    uint64_t address = dynamic_value(self, (uintptr_t)library->l_ld, tag);
    return address && address < library->l_addr ? address + library->l_addr : address;
}

/* Indices of symbols. */
typedef struct {
    uint32_t first, end;
} range;

/* The symbols that could have the name: one chain of a GNU hash table, or else all of them. */
static range candidates(const wo_libraries *self, const struct link_map *library,
                        const char *name) {
    struct {
        uint32_t buckets, first_hashed, filter_words, filter_shift;
    } header;
    uint64_t table = table_of(self, library, DT_GNU_HASH);
    if (!fetch(self, table, &header, sizeof header) || !header.buckets) {
        uint32_t counts[2];
        bool known = fetch(self, table_of(self, library, DT_HASH), counts, sizeof counts);
        return (range){0, known ? counts[1] : 0};
    }
    uint32_t hash = 5381, link = 0;
    for (; *name; name++) hash = hash * 33 + (unsigned char)*name;
    uint64_t buckets = table + sizeof header + header.filter_words * sizeof(uint64_t);
    uint64_t chains = buckets + header.buckets * sizeof link;
    range chain = {0};
    fetch(self, buckets + hash % header.buckets * sizeof link, &chain.first, sizeof chain.first);
    chain.end = chain.first;
    while (
        chain.first && !(link & 1) &&
        fetch(self, chains + (chain.end - header.first_hashed) * sizeof link, &link, sizeof link))
        chain.end++;
    return chain;
}

static uint64_t find_in(const wo_libraries *self, const struct link_map *library,
                        const char *name) {
    uint64_t symbols = table_of(self, library, DT_SYMTAB);
    uint64_t strings = table_of(self, library, DT_STRTAB);
    size_t size = strlen(name) + 1;
    for (range left = candidates(self, library, name); left.first < left.end; left.first++) {
        Elf64_Sym symbol;
        char text[LONGEST_NAME];
        if (fetch(self, symbols + left.first * sizeof symbol, &symbol, sizeof symbol) &&
            symbol.st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol.st_info) == STT_FUNC &&
            size <= sizeof text && fetch(self, strings + symbol.st_name, text, size) &&
            memcmp(text, name, size) == 0)
            return library->l_addr + symbol.st_value;
    }
    return 0;
}

static uint64_t find_first(const wo_libraries *self, const char *name, struct link_map *library) {
    uint64_t next = self->first, address = 0;
    for (int seen = 0; !address && seen < MOST_LIBRARIES; seen++) {
        if (!fetch(self, next, library, sizeof *library)) break;
        address = find_in(self, library, name);
        next = (uintptr_t)library->l_next;
    }
    return address;
}

uint64_t wo_find_symbol(const wo_libraries *libraries, const char *name) {
    struct link_map library;
    return find_first(libraries, name, &library);
}

uint64_t wo_find_instructions(const wo_libraries *libraries, const void *bytes, size_t size) {
    struct link_map libc;
    Elf64_Ehdr header;
    if (!find_first(libraries, "gnu_get_libc_version", &libc) ||
        !fetch(libraries, libc.l_addr, &header, sizeof header))
        return 0;
    Elf64_Phdr code =
        find_segment(libraries, libc.l_addr + header.e_phoff, header.e_phnum, PT_LOAD, PF_X);
    uint64_t start = libc.l_addr + code.p_vaddr;
    char *copy = code.p_filesz ? malloc(code.p_filesz) : NULL;
    const char *found = copy && fetch(libraries, start, copy, code.p_filesz)
                            ? memmem(copy, code.p_filesz, bytes, size)
                            : NULL;
    uint64_t address = found ? start + (uint64_t)(found - copy) : 0;
    free(copy);
    return address;
}
