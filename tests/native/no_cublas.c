/* Preloaded, it makes cuBLAS fail as it does on a GPU with no room for a handle. */
int cublasCreate_v2(void *handle) {
    (void)handle;
    return 3;
}
