#include "probe/compat/torch/code.h"

#include <string.h>

bool wo_is_torch_file(const char *file) { return strstr(file, "/torch/"); }

bool wo_is_torch_package(const char *inner) {
    return strncmp(inner, "torch/", strlen("torch/")) == 0;
}

/* Inductor's cache can be anywhere. Each file is named by "c" and a hash in base 32, and lies in a
 * folder that is named by the first two characters of the hash. */
bool wo_is_compiled_file(const char *file) {
    enum { HASH_LENGTH = 51 };
    const char *name = strrchr(file, '/');
    if (!name || name - file < 3 || name[-3] != '/' || name[1] != 'c') return false;
    const char *hash = name + 2;
    return strspn(hash, "abcdefghijklmnopqrstuvwxyz234567") == HASH_LENGTH &&
           strncmp(name - 2, hash, 2) == 0;
}

bool wo_is_optimizer_file(const char *file) { return strstr(file, "/torch/optim/"); }

bool wo_is_data_file(const char *file) { return strstr(file, "/torch/utils/data/"); }

bool wo_is_fetch_file(const char *file) {
    return strstr(file, "/torch/utils/data/_utils/fetch.py");
}

bool wo_is_module_call(const char *file, const char *function) {
    return strcmp(function, "_call_impl") == 0 && strstr(file, "/torch/nn/");
}

bool wo_is_autograd_entry(const char *file) { return strstr(file, "/torch/autograd/__init__.py"); }

static bool is_listed(const char *name, const char *const *names) {
    while (*names && strcmp(name, *names) != 0) names++;
    return *names;
}

bool wo_is_about_gradients(const char *name) {
    static const char *const NAMES[] = {"grad", "_autograd_grad", "vjp", NULL};
    return strstr(name, "backward") || is_listed(name, NAMES);
}

bool wo_is_reduction(const char *name) {
    static const char *const NAMES[] = {
        "sum",    "mean", "prod",     "min",           "max",  "amin",        "amax",      "argmin",
        "argmax", "topk", "kthvalue", "median",        "norm", "vector_norm", "logsumexp", "std",
        "var",    "any",  "all",      "count_nonzero", "diag", "diagonal",    "trace",     NULL};
    return is_listed(name, NAMES);
}

bool wo_rebuilds_parameter(const char *function) {
    return strncmp(function, "_rebuild_parameter", strlen("_rebuild_parameter")) == 0;
}

int wo_rank_variable(const char *file, const char *function) {
    return strstr(file, "/torch/multiprocessing/spawn.py") && strcmp(function, "_wrap") == 0 ? 1
                                                                                             : -1;
}
