/* cmocka, the headers that it needs before it, and seeded random numbers. */
#ifndef WO_TEST_CHECK_H
#define WO_TEST_CHECK_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#define TEST(name) static void name(void **state __attribute__((unused)))

/* A number below `bound`. */
static inline uint32_t draw(uint64_t *seed, uint32_t bound) {
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(*seed >> 33) % bound;
}

#endif
