#include "probe/output/commands.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* The kernel's fixed inode number for the machine's own namespace of process ids. */
#define ROOT_PID_NAMESPACE 0xEFFFFFFCU

static FILE *open_entry(long pid, const char *name) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%ld/%s", pid, name);
    return fopen(path, "re");
}

/* In a container the driver's number may be that of some other process here. */
static bool is_the_drivers_process(long pid) {
    struct stat space;
    if (stat("/proc/self/ns/pid", &space) == 0 && space.st_ino == ROOT_PID_NAMESPACE) return true;
    FILE *maps = open_entry(pid, "maps");
    if (!maps) return false;
    char line[512];
    bool has_driver = false;
    while (!has_driver && fgets(line, sizeof line, maps)) has_driver = strstr(line, "/libcuda.so");
    fclose(maps);
    return has_driver;
}

/* Returns the length of the text, which is followed by a zero. */
static size_t read_entry(long pid, const char *name, char *out, size_t size) {
    memset(out, 0, size);
    FILE *file = open_entry(pid, name);
    size_t length = file ? fread(out, 1, size - 1, file) : 0;
    if (file) fclose(file);
    return length;
}

static const char *base_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static bool is_script(const char *word) {
    size_t length = strlen(word);
    return length > 3 && strcmp(word + length - 3, ".py") == 0 && !strchr(word, '=');
}

const char *wo_gpu_process_command(long pid, char *out, size_t size) {
    char words[4096];
    size_t length = read_entry(pid, "cmdline", words, sizeof words);
    if (!length || !is_the_drivers_process(pid)) return NULL;
    /* A process that has set its own title has all of its arguments in the first. */
    if (strchr(words, ' ')) {
        read_entry(pid, "comm", out, size);
        char *newline = strchr(out, '\n');
        if (newline) *newline = 0;
    } else {
        snprintf(out, size, "%.*s", (int)size - 1, base_name(words));
    }
    size_t used = strlen(out);
    const char *previous = words;
    for (const char *word = words + strlen(words) + 1;
         word < words + length && strcmp(previous, "-c") != 0; word += strlen(word) + 1) {
        bool is_module = strcmp(previous, "-m") == 0 && strncmp(out, "python", 6) == 0;
        if (is_module || is_script(word)) {
            snprintf(out + used, size - used, "%s%s", is_module ? " -m " : " ", base_name(word));
            break;
        }
        previous = word;
    }
    return out;
}
