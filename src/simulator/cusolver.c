/* cuSOLVER, behind torch.linalg. Only the real library knows how much scratch memory it wants. */
#include "simulator/api.h"
#include "simulator/notes.h"

WO_SIM_CREATES(cusolverDnCreate)
WO_SIM_CREATES(cusolverDnCreateParams)
WO_SIM_CREATES(cusolverDnCreateGesvdjInfo)
WO_SIM_CREATES(cusolverDnCreateSyevjInfo)

static int guess(void) {
    wo_sim_guessed("cuSOLVER's workspaces (not counted)");
    return WO_SIM_OK;
}

/* The older calls give a number of elements, in their `position`th parameter. */
#define ELEMENTS(name, position)                                  \
    WO_API int cusolverDn##name##_bufferSize(void *handle, ...) { \
        *(int *)WO_SIM_ARGUMENT(handle, position) = 0;            \
        return guess();                                           \
    }

/* The newer give bytes on the GPU there, and bytes on the host in the next. */
#define BYTES(name, position)                                     \
    WO_API int cusolverDn##name##_bufferSize(void *handle, ...) { \
        *(size_t *)WO_SIM_ARGUMENT(handle, position) = 0;         \
        *(size_t *)WO_SIM_ARGUMENT(handle, (position) + 1) = 0;   \
        return guess();                                           \
    }

/* Real matrices are orthogonal and symmetric where complex ones are unitary and Hermitian. */
#define ROUTINES(type, orthogonal, symmetric) \
    ELEMENTS(type##geqrf, 6)                  \
    ELEMENTS(type##gesvd, 4)                  \
    ELEMENTS(type##gesvdaStridedBatched, 17)  \
    ELEMENTS(type##gesvdj, 13)                \
    ELEMENTS(type##gesvdjBatched, 12)         \
    ELEMENTS(type##getrf, 6)                  \
    ELEMENTS(type##potrf, 6)                  \
    ELEMENTS(type##sytrf, 5)                  \
    ELEMENTS(type##orthogonal##gqr, 8)        \
    ELEMENTS(type##orthogonal##mqr, 12)       \
    ELEMENTS(type##symmetric##evd, 8)         \
    ELEMENTS(type##symmetric##evj, 8)         \
    ELEMENTS(type##symmetric##evjBatched, 8)

ROUTINES(S, or, sy)
ROUTINES(D, or, sy)
ROUTINES(C, un, he)
ROUTINES(Z, un, he)

BYTES(Xgeev, 18)
BYTES(Xgeqrf, 11)
BYTES(Xpotrf, 9)
BYTES(XsyevBatched, 12)
BYTES(Xsyevd, 12)
BYTES(Xsytrs, 12)
