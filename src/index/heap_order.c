#include "index/heap_order.h"

#include "core/search/key.h"

/* A radix sort, since comparing takes longer than everything else that is done for a key. */
uint64 *ga_sort_by_position(uint64 *keys, uint64 *spare, uint32 count) {
    uint64 differing = 0;
    for (uint32 i = 0; i < count; i++)
        differing |= ga_key_position(keys[i] ^ keys[0]);
    for (int shift = 0; differing >> shift; shift += 8) {
        uint32 starts[257] = {0};
        for (uint32 i = 0; i < count; i++)
            starts[(uint8)(ga_key_position(keys[i]) >> shift) + 1]++;
        for (int digit = 0; digit < 256; digit++)
            starts[digit + 1] += starts[digit];
        for (uint32 i = 0; i < count; i++)
            spare[starts[(uint8)(ga_key_position(keys[i]) >> shift)]++] = keys[i];
        uint64 *sorted = spare;
        spare = keys;
        keys = sorted;
    }
    return keys;
}
