/* Kernels that give each distinct text of a column a small code. */
#ifndef GA_KERNELS_TEXT_H
#define GA_KERNELS_TEXT_H

#include "core/kernels/tile.h"

/* A slot is empty at zero. Otherwise these bits locate a text in `entries`, or are all set while it is
 * written. */
#define GA_TEXT_PLACE (GA_BIT(40) - 1)

GA_INLINE uint64_t ga_text_hash(const uint64_t *text, uint32_t words) {
    uint64_t hash = 0;
    for (uint32_t w = 0; w < words; w++)
        hash = ga_hash_word(hash, text[w]);
    return hash;
}

/* Bits of the hash that do not choose the slot. */
GA_INLINE uint64_t ga_text_mark(uint64_t hash) {
    return hash << 32 & ~GA_TEXT_PLACE;
}

GA_INLINE uint64_t ga_text_append(const ga_dictionary_view *dictionary, const uint64_t *text,
                                  uint32_t words) {
    uint64_t code = ga_fetch_add(&dictionary->used[0], 1);
    uint64_t place = ga_fetch_add(&dictionary->used[1], words + 1) + 1;
    dictionary->entries[place - 1] = code;
    if (words > ga_load_relaxed(&dictionary->used[2]))
        ga_atomic_max(&dictionary->used[2], words);
    for (uint32_t w = 0; w < words; w++)
        dictionary->entries[place + w] = text[w];
    dictionary->offsets[code] = place;
    return place;
}

/* The text's code. One that is missing is added if `insert`, and is -1 if not. */
GA_INLINE int64_t ga_text_code(const ga_dictionary_view *dictionary, const uint64_t *text, uint32_t words,
                               uint64_t hash, bool insert) {
    uint64_t mark = ga_text_mark(hash);
    for (uint64_t at = ga_hash_range(hash, dictionary->nslots);;
         at = at + 1 < dictionary->nslots ? at + 1 : 0) {
        uint64_t *slot = &dictionary->slots[at], found = ga_load_acquire(slot);
        if (found == 0 && !insert)
            return -1;
        if (found == 0 && (found = ga_compare_swap(slot, 0, mark | GA_TEXT_PLACE)) == 0) {
            uint64_t place = ga_text_append(dictionary, text, words);
            ga_store_release(slot, mark | place);
            return (int64_t)dictionary->entries[place - 1];
        }
        if ((found & ~GA_TEXT_PLACE) != mark)
            continue;
        while ((found & GA_TEXT_PLACE) == GA_TEXT_PLACE) {
            ga_pause();
            found = ga_load_acquire(slot);
        }
        /* The first word holds the length, so a shorter entry is never read past its end. */
        const uint64_t *entry = dictionary->entries + (found & GA_TEXT_PLACE);
        uint32_t same = 0;
        while (same < words && entry[same] == text[same])
            same++;
        if (same == words)
            return (int64_t)entry[-1];
    }
}

/* The length of the text at `offset` in a batch, or 0 if that is not within the batch. */
GA_INLINE uint32_t ga_batch_text_words(const ga_column *column, uint32_t offset) {
    if (offset >= column->base)
        return 0;
    uint32_t words = ga_text_words((uint64_t)column->high[offset]);
    return words <= column->base - offset ? words : 0;
}

GA_INLINE void ga_kernel_encode_text(const ga_encode_args *args, ga_worker *worker) {
    const ga_dictionary_view dictionary = args->dictionary;
    ga_tile tile = {0};
    while (ga_next_frame_tile(worker, &args->frame, &tile)) {
        const ga_column column = tile.columns[args->column];
        const uint64_t *text = (const uint64_t *)column.high;
        uint32_t *cells = (uint32_t *)column.data + tile.row;
        uint64_t hashes[GA_LANE_ROWS];
        uint32_t words[GA_LANE_ROWS];
        GA_EACH_ROW (i, tile.count) {
            bool present = (column.tags ? column.tags[tile.row + GA_AT(i)] : column.tag) == 0 &&
                           (!args->frame.live || args->frame.live[tile.position + GA_AT(i)]);
            words[i] = present ? ga_batch_text_words(&column, cells[GA_AT(i)]) : 0;
            hashes[i] = words[i] ? ga_text_hash(text + cells[GA_AT(i)], words[i]) : 0;
            ga_prefetch(&dictionary.slots[ga_hash_range(hashes[i], dictionary.nslots)]);
        }
        if (GA_PREFETCHES && dictionary.ncodes > 8192) {
            GA_EACH_ROW (i, tile.count) {
                uint64_t found =
                    ga_load_relaxed(&dictionary.slots[ga_hash_range(hashes[i], dictionary.nslots)]);
                ga_prefetch(dictionary.entries + ((found + 1) & GA_TEXT_PLACE));
            }
        }
        GA_EACH_ROW (i, tile.count)
            cells[GA_AT(i)] = words[i] ? (uint32_t)ga_text_code(&dictionary, text + cells[GA_AT(i)], words[i],
                                                                hashes[i], true)
                                       : 0;
    }
}

GA_INLINE void ga_kernel_find_text(const ga_find_text_args *args, ga_worker *worker) {
    ga_tile tile;
    while (ga_next_span(worker, args->count, &tile)) {
        for (int i = 0; i < tile.count; i++) {
            ga_value *value = &args->values[tile.row + GA_AT(i)];
            if (value->tag != 0)
                continue;
            const uint64_t *text = args->text + value->high;
            uint32_t words = ga_text_words(text[0]);
            value->low = ga_text_code(&args->dictionary, text, words, ga_text_hash(text, words), false);
        }
    }
}

GA_INLINE void ga_kernel_translate_text(const ga_translate_args *args, ga_worker *worker) {
    ga_tile tile;
    while (ga_next_span(worker, (uint32_t)args->from.ncodes - args->first, &tile)) {
        for (int i = 0; i < tile.count; i++) {
            const size_t code = args->first + tile.row + GA_AT(i);
            const uint64_t *text = args->from.entries + args->from.offsets[code];
            const uint32_t words = ga_text_words(text[0]);
            args->codes[code] =
                args->to.nslots
                    ? (int32_t)ga_text_code(&args->to, text, words, ga_text_hash(text, words), args->insert)
                    : -1;
        }
    }
}

GA_INLINE void ga_kernel_recode(const ga_recode_args *args, ga_worker *worker) {
    ga_tile tile = {0};
    while (ga_next_frame_tile(worker, &args->frame, &tile)) {
        int64_t codes[GA_LANE_ROWS];
        uint8_t tags[GA_LANE_ROWS], live[GA_LANE_ROWS];
        ga_load_low(&tile.columns[args->column], tile.row, tile.count, 0, codes);
        ga_load_tags(&tile.columns[args->column], tile.row, tile.count, tags);
        ga_load_live(&args->frame, &tile, live);
        GA_EACH_ROW (i, tile.count)
            args->recoded[tile.position + GA_AT(i)] = live[i] && tags[i] == 0 ? args->codes[codes[i]] : 0;
    }
}

/* Fills empty slots from the entries. */
GA_INLINE void ga_kernel_rehash_text(const ga_dictionary_view *dictionary, ga_worker *worker) {
    ga_tile tile;
    while (ga_next_span(worker, (uint32_t)dictionary->ncodes, &tile)) {
        for (int i = 0; i < tile.count; i++) {
            uint64_t place = dictionary->offsets[tile.row + GA_AT(i)];
            const uint64_t *text = dictionary->entries + place;
            uint64_t hash = ga_text_hash(text, ga_text_words(text[0]));
            uint64_t at = ga_hash_range(hash, dictionary->nslots);
            while (ga_compare_swap(&dictionary->slots[at], 0, ga_text_mark(hash) | place) != 0)
                at = at + 1 < dictionary->nslots ? at + 1 : 0;
        }
    }
}

#endif
