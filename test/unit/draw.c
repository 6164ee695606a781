#include "draw.h"

static uint64_t draws;

void draw_from(uint64_t seed) {
    draws = seed << 40;
}

uint64_t draw(void) {
    uint64_t bits = ga_hash_word(1, ++draws);
    return bits ^ bits >> 29;
}
