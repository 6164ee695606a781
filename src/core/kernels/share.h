/* The kernel that finds which rows' keys are in a pass's share. Equal keys hash alike in every pass. */
#ifndef GA_KERNELS_SHARE_H
#define GA_KERNELS_SHARE_H

#include "core/kernels/text.h"

/* Five times this is 1, modulo 2^64. */
#define GA_INVERSE_OF_FIVE UINT64_C(0xCCCCCCCCCCCCCCCD)

/* The same at any scale: the value is an odd integer, over a power of five, times a power of two. */
GA_INLINE uint64_t ga_numeric_hash(ga_value value) {
    if (!(value.low | value.high))
        return 0;
    const int twos =
        value.low ? ga_trailing_zeros((uint64_t)value.low) : 64 + ga_trailing_zeros((uint64_t)value.high);
    uint64_t odd = (uint64_t)(ga_digits(value) >> twos);
    for (int fives = 0; fives < value.tag; fives++)
        odd *= GA_INVERSE_OF_FIVE;
    return ga_hash_word(ga_hash_word(0, odd), (uint64_t)(twos - value.tag));
}

GA_INLINE uint64_t ga_hash_of_text(const ga_share_args *args, const ga_column *column, uint32_t row) {
    if (args->in_batches) {
        const uint32_t offset = ((const uint32_t *)column->data)[row],
                       words = ga_batch_text_words(column, offset);
        return words ? ga_text_hash((const uint64_t *)column->high + offset, words) : 0;
    }
    const uint64_t code = (uint64_t)ga_column_low(column, row);
    if (code >= args->dictionary.ncodes)
        return 0;
    const uint64_t *text = args->dictionary.entries + args->dictionary.offsets[code];
    return ga_text_hash(text, ga_text_words(text[0]));
}

GA_INLINE uint64_t ga_hash_of_key(const ga_share_args *args, const ga_column *column, uint32_t row) {
    const uint8_t tag = column->tags ? column->tags[row] : column->tag;
    if (tag > GA_MAX_SCALE)
        return tag;
    if (args->kind == GA_TEXT)
        return ga_hash_of_text(args, column, row);
    const ga_value value = ga_column_value(column, row);
    if (args->kind == GA_NUMERIC)
        return ga_numeric_hash(value);
    if (args->kind == GA_UUID)
        return ga_hash_word(ga_hash_word(0, (uint64_t)value.high), (uint64_t)value.low);
    return (uint64_t)(args->kind == GA_FLOAT ? ga_float_canonical(value.low) : value.low);
}

GA_INLINE void ga_kernel_mark_share(const ga_share_args *args, ga_worker *worker) {
    ga_tile tile = {0};
    while (ga_next_frame_tile(worker, &args->frame, &tile)) {
        uint8_t live[GA_LANE_ROWS];
        ga_load_live(&args->frame, &tile, live);
        GA_EACH_STEP_ROW (i, tile.count) {
            if (!live[i])
                continue;
            uint32_t *so_far = &args->hashes[tile.position + GA_AT(i)];

            /* Hashing twice keeps the shares apart from the slots of any table. */
            const uint64_t hash =
                ga_hash_word(ga_hash_word(0, *so_far + 1),
                             ga_hash_of_key(args, &tile.columns[args->column], tile.row + GA_AT(i)));
            *so_far = (uint32_t)(hash >> 32);
            live[i] = ga_hash_range(hash, GA_SHARE_PARTS) - args->share.first < args->share.parts;
        }
        ga_store_live(args->live, &tile, live);
    }
}

#endif
