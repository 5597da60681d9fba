/* What every file of the simulator needs to stand in for a CUDA library.
 *
 * Only calls that have outputs or effects are defined in this folder. whyoom/simulator/stubs.py
 * sends each other name to one of the two functions of stubs.c. Trailing parameters that a
 * function does not read are left out of its definition, as both supported ABIs allow. */
#ifndef WO_SIM_API_H
#define WO_SIM_API_H

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define WO_API __attribute__((visibility("default")))
#define WO_UNUSED __attribute__((unused))

/* The runtime and the driver give these the same numbers. Success is 0 in every library. */
enum {
    WO_SIM_OK = 0,
    WO_SIM_INVALID_VALUE = 1,
    WO_SIM_OUT_OF_MEMORY = 2,
    WO_SIM_NOT_INITIALIZED = 3,
    WO_SIM_NO_DEVICE = 100,
    WO_SIM_INVALID_DEVICE = 101,
    WO_SIM_ILLEGAL_STATE = 401,
    WO_SIM_NOT_FOUND = 500,
    WO_SIM_NOT_SUPPORTED = 801,
};

/* A handle that stands for nothing. It points at zeros, in case a caller looks. */
void *wo_sim_handle(void);

/* Defines a call whose first parameter receives such a handle. */
#define WO_SIM_CREATES(name)         \
    WO_API int name(void **handle) { \
        *handle = wo_sim_handle();   \
        return WO_SIM_OK;            \
    }

/* In a function defined as `(void *first, ...)`, the pointer that is parameter number `position`,
 * counted from 1. All parameters before it must be integers or pointers. */
#define WO_SIM_ARGUMENT(first, position)                                    \
    ({                                                                      \
        va_list rest;                                                       \
        va_start(rest, first);                                              \
        void *found = NULL;                                                 \
        for (int i = 2; i <= (position); i++) found = va_arg(rest, void *); \
        va_end(rest);                                                       \
        found;                                                              \
    })

/* Gives a function that this file defines a second name. */
#define WO_SIM_ALIAS(name, target) WO_API __typeof__(target) name __attribute__((alias(#target)))

#endif
