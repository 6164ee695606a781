/* Seeded random numbers. */
#ifndef GA_DRAW_H
#define GA_DRAW_H

#include "core/base.h"

void draw_from(uint64_t seed);
uint64_t draw(void);

static inline uint32_t draw_below(uint64_t bound) {
    return ga_hash_range(draw(), bound);
}

/* Of either sign and any length up to `bits`. */
static inline int64_t draw_integer(int bits) {
    return (int64_t)draw() >> (63 - (int)draw_below((uint64_t)bits));
}

#endif
