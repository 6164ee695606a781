/* Makes the keys of a tile's rows, and marks the rows that count. */
#ifndef GA_KERNELS_ROW_KEYS_H
#define GA_KERNELS_ROW_KEYS_H

#include "core/kernels/probe.h"

/* One word of plain keys, as ga_key_encode makes it. Unless `wide`, there is no other. */
GA_INLINE void ga_pack_word(const ga_layout *layout, const ga_tile *tile, int word, bool wide, bool small,
                            uint64_t *keys) {
    GA_EACH_ROW (i, tile->count)
        keys[i] = word > 0;
    for (int k = 0; k < layout->nkeys; k++) {
        const ga_key_field *field = &layout->keys[k];
        const ga_column *column = &tile->columns[layout->cells[field->operand].column];
        const bool own = wide && field->own_words, whole = own && field->own_word == word;
        if (wide && !whole && field->word != word)
            continue;
        const uint64_t stride = whole ? 1 : field->stride;
        int64_t digits[GA_LANE_ROWS];
        ga_load_low(column, tile->row, tile->count, own ? 0 : (uint64_t)field->base - field->marks, digits);
        if (own) {
            GA_EACH_ROW (i, tile->count)
                digits[i] = (digits[i] == 0) + (whole ? (int64_t)((uint64_t)digits[i] - 1) : field->marks);
        }
        if (field->marks) {
            uint8_t tags[GA_LANE_ROWS];
            ga_load_tags(column, tile->row, tile->count, tags);
            GA_EACH_ROW (i, tile->count)
                digits[i] = tags[i] == GA_TAG_NULL ? 0 : digits[i];
        }
        GA_EACH_ROW (i, tile->count)
            keys[i] = small ? (uint32_t)((uint32_t)keys[i] + (uint32_t)digits[i] * (uint32_t)stride)
                            : keys[i] + (uint64_t)digits[i] * stride;
    }
}

/* For layouts with plain_keys. `small` ones are below 2^32. */
GA_INLINE void ga_pack_keys(const ga_layout *layout, const ga_tile *tile, bool small, uint64_t *keys) {
    ga_pack_word(layout, tile, 0, false, small, keys);
}

GA_INLINE ga_value ga_key_value(const ga_layout *layout, const ga_column *columns, uint32_t row, int k) {
    return ga_column_value(&columns[layout->cells[layout->keys[k].operand].column], row);
}

/* These two are for any layout. */

GA_OUTLINE void ga_row_key(const ga_layout *layout, const ga_column *columns, uint32_t row, bool wanted,
                           uint64_t *key) {
    ga_clear_key(layout, key);
    for (int k = 0; wanted && k < layout->nkeys; k++)
        ga_key_encode(layout, k, ga_key_value(layout, columns, row, k), key);
}

GA_OUTLINE uint64_t ga_hash_row(const ga_layout *layout, const ga_column *columns, uint32_t row) {
    uint64_t key[GA_MAX_KEY_WORDS];
    ga_row_key(layout, columns, row, true, key);
    return ga_hash_key(layout->seed, key, layout->key_words);
}

/* The hashes of the rows that do not have GA_NO_SLOT, for a layout without plain_keys. */
GA_INLINE void ga_hash_rows(const ga_layout *layout, const ga_tile *tile, const uint32_t *marks,
                            uint64_t *hashes) {
    GA_EACH_ROW (i, tile->count)
        hashes[i] = layout->plain_words || marks[i] == GA_NO_SLOT
                        ? layout->seed
                        : ga_hash_row(layout, tile->columns, tile->row + GA_AT(i));
    for (int w = 0; layout->plain_words && w < layout->key_words; w++) {
        uint64_t words[GA_LANE_ROWS];
        ga_pack_word(layout, tile, w, true, false, words);
        GA_EACH_ROW (i, tile->count)
            hashes[i] = ga_hash_word(hashes[i], words[i]);
    }
}

/* Gives GA_NO_SLOT to the rows that are filtered out, and to those past `rows`. */
GA_INLINE void ga_rule_out(const ga_frame *frame, const ga_tile *tile, int rows, uint32_t *slots) {
    if (rows < tile->count) {
        GA_EACH_ROW (i, tile->count)
            slots[i] = i < rows ? slots[i] : GA_NO_SLOT;
    }
    if (frame->live) {
        const uint8_t *live = frame->live + tile->position;
        GA_EACH_ROW (i, tile->count)
            slots[i] = live[GA_AT(i)] ? slots[i] : GA_NO_SLOT;
    }
}

/* The same, and gives the others GA_UNSETTLED. */
GA_INLINE void ga_mark_live(const ga_frame *frame, const ga_tile *tile, int rows, uint32_t *slots) {
    GA_EACH_ROW (i, tile->count)
        slots[i] = GA_UNSETTLED;
    ga_rule_out(frame, tile, rows, slots);
}

/* Lanes that each take their own such rows in turn go round far fewer times than if all took row i together.
 */
GA_INLINE void ga_choose_unsettled(ga_subset *rows, const uint32_t *slots, int count) {
    uint8_t unsettled[GA_LANE_ROWS];
    GA_EACH_ROW (i, count)
        unsettled[i] = slots[i] == GA_UNSETTLED;
    ga_choose_rows(rows, unsettled, count);
}

#endif
