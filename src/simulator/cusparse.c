/* cuSPARSE. Only the real library knows how much scratch memory it wants. */
#include "simulator/api.h"
#include "simulator/notes.h"

WO_SIM_CREATES(cusparseCreate)
WO_SIM_CREATES(cusparseCreateBsrsm2Info)
WO_SIM_CREATES(cusparseCreateBsrsv2Info)
WO_SIM_CREATES(cusparseCreateCoo)
WO_SIM_CREATES(cusparseCreateCsr)
WO_SIM_CREATES(cusparseCreateDnMat)
WO_SIM_CREATES(cusparseCreateDnVec)
WO_SIM_CREATES(cusparseCreateMatDescr)
WO_SIM_CREATES(cusparseSpGEMM_createDescr)
WO_SIM_CREATES(cusparseSpSM_createDescr)
WO_SIM_CREATES(cusparseSpSV_createDescr)

/* A call that gives a size of this type in its `position`th parameter. */
#define SIZE(name, type, position)                             \
    WO_API int cusparse##name(void *handle, ...) {             \
        *(type *)WO_SIM_ARGUMENT(handle, position) = 0;        \
        wo_sim_guessed("cuSPARSE's workspaces (not counted)"); \
        return WO_SIM_OK;                                      \
    }

#define ROUTINES(type)                     \
    SIZE(type##bsrsm2_bufferSize, int, 14) \
    SIZE(type##bsrsv2_bufferSize, int, 12) \
    SIZE(type##csrgeam2_bufferSizeExt, size_t, 20)

ROUTINES(S)
ROUTINES(D)
ROUTINES(C)
ROUTINES(Z)

SIZE(SDDMM_bufferSize, size_t, 11)
SIZE(SpMM_bufferSize, size_t, 11)
SIZE(SpMV_bufferSize, size_t, 10)
SIZE(SpSM_bufferSize, size_t, 11)
SIZE(SpSV_bufferSize, size_t, 10)
SIZE(Xcoosort_bufferSizeExt, size_t, 7)
SIZE(Xcsrsort_bufferSizeExt, size_t, 7)
