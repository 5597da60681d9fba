/* cuFFT. PyTorch asks each plan how much work area it needs, and allocates that itself. */
#include <stdatomic.h>

#include "simulator/api.h"
#include "simulator/notes.h"

WO_API int cufftCreate(int *plan) {
    static atomic_int last;
    *plan = ++last;
    return WO_SIM_OK;
}

static size_t complex_size(int type) {
    enum { COMPLEX_FLOAT = 4, COMPLEX_DOUBLE = 5 };
    return type == COMPLEX_DOUBLE ? 16 : type == COMPLEX_FLOAT ? 8 : 4;
}

WO_API int cufftXtMakePlanMany(int plan WO_UNUSED, int rank, const long long *sizes,
                               void *in_sizes WO_UNUSED, long long in_stride WO_UNUSED,
                               long long in_distance WO_UNUSED, int in_type,
                               void *out_sizes WO_UNUSED, long long out_stride WO_UNUSED,
                               long long out_distance WO_UNUSED, int out_type, long long batch,
                               size_t *work_size, int complex_type) {
    wo_sim_guessed("cuFFT's work areas (taken as one copy of the spectrum)");
    *work_size = (size_t)batch * complex_size(complex_type);
    /* The spectrum of a real signal is symmetric, and half of it is kept. */
    for (int i = 0; i < rank; i++)
        *work_size *= (size_t)(i == rank - 1 && in_type != out_type ? sizes[i] / 2 + 1 : sizes[i]);
    return WO_SIM_OK;
}
