#include "service/dictionary.h"

#include <stdlib.h>

#include "service/memo.h"

#define WORD sizeof(uint64_t)

/* Codes are stored as signed 32-bit integers, and a hash picks among fewer than 2^32 slots. */
#define MAX_CODES (GA_BIT(30))

ga_dictionary *ga_dictionary_create(ga_device *device, bool cached) {
    ga_dictionary *dictionary = ga_new(sizeof *dictionary);
    pthread_rwlock_init(&dictionary->lock, NULL);
    dictionary->device = device;
    dictionary->cached = cached;
    return dictionary;
}

static void set_size(ga_dictionary *dictionary, uint64_t ncodes, uint64_t words) {
    ga_device *device = dictionary->device;
    dictionary->ncodes = ncodes;
    dictionary->words = words;
    uint64_t counted =
        dictionary->cached ? GA_MIN(ga_dictionary_bytes(dictionary), ga_dictionary_allowance(device)) : 0;
    device->cache_used += counted - dictionary->counted;
    dictionary->counted = counted;
}

void ga_dictionary_free(ga_dictionary *dictionary) {
    if (!dictionary)
        return;
    ga_memo_forget(dictionary);
    set_size(dictionary, 0, 0);
    ga_buffer *buffers[] = {&dictionary->slots, &dictionary->entries, &dictionary->offsets,
                            &dictionary->used};
    for (size_t i = 0; i < sizeof buffers / sizeof *buffers; i++)
        ga_buffer_free(dictionary->device, buffers[i]);
    pthread_rwlock_destroy(&dictionary->lock);
    free(dictionary);
}

static ga_dictionary_view view_of(const ga_dictionary *dictionary) {
    return (ga_dictionary_view){dictionary->slots.data,         dictionary->entries.data,
                                dictionary->offsets.data,       dictionary->used.data,
                                dictionary->slots.bytes / WORD, dictionary->ncodes};
}

/* Each step waits, so that a failure in the next one leaves the dictionary whole for other threads. */
static void resize(ga_dictionary *dictionary, ga_buffer *buffer, uint64_t words, uint64_t keep) {
    ga_device *device = dictionary->device;
    ga_buffer_allocate(device, &dictionary->spare, words * WORD, keep == 0);
    if (keep)
        device->driver.copy(dictionary->spare.data, buffer->data, keep * WORD);
    ga_buffer_replace(device, buffer, &dictionary->spare);
    if (buffer == &dictionary->slots) {
        ga_dictionary_view view = view_of(dictionary);
        ga_launch(device, GA_KERNEL_rehash_text, &view, dictionary->ncodes);
    }
    device->driver.wait();
}

static void make_room(ga_dictionary *dictionary, uint64_t texts, uint64_t text_words) {
    uint64_t codes = dictionary->ncodes + texts, words = dictionary->words + text_words + texts;
    if (codes > MAX_CODES)
        ga_fail(GA_CANNOT_RUN, "a text column has more than 2^30 distinct values");
    if (!dictionary->used.data)
        resize(dictionary, &dictionary->used, 3, 0);
    if (dictionary->entries.bytes < words * WORD)
        resize(dictionary, &dictionary->entries, words + words / 2, dictionary->words);
    if (dictionary->offsets.bytes < codes * WORD)
        resize(dictionary, &dictionary->offsets, codes + codes / 2, dictionary->ncodes);
    if (dictionary->slots.bytes <= (codes + codes / 2) * WORD)
        resize(dictionary, &dictionary->slots, 3 * codes, 0);
}

static void read_size(ga_dictionary *dictionary) {
    uint64_t used[3];
    ga_download(dictionary->device, used, dictionary->used.data, sizeof used);
    set_size(dictionary, used[0], used[1]);
    dictionary->longest = used[2];
}

void ga_dictionary_encode(ga_dictionary *dictionary, const ga_rows *rows, uint32_t column, uint64_t words) {
    ga_lock_exclusive(&dictionary->lock);
    make_room(dictionary, rows->count, words);
    ga_encode_args args = {.frame = rows->frame, .dictionary = view_of(dictionary), .column = column};
    ga_rows_launch(rows, GA_KERNEL_encode_text, &args);
    read_size(dictionary);
    ga_unlock();
}

void ga_dictionary_find(ga_dictionary *dictionary, const uint64_t *text, ga_value *values, uint32_t count) {
    ga_lock_shared(&dictionary->lock);
    if (dictionary->slots.data) {
        ga_find_text_args args = {view_of(dictionary), text, values, count};
        ga_launch(dictionary->device, GA_KERNEL_find_text, &args, count);
        dictionary->device->driver.wait();
    }
    ga_unlock();
}

/* Two shared locks may be taken in either order, since by default a reader does not wait behind a writer. */
static void translate(ga_recoding *recoding, ga_dictionary *from, ga_dictionary *to, bool insert) {
    ga_device *device = from->device;
    ga_lock_shared(&from->lock);
    const uint64_t added = from->ncodes - recoding->ncodes;
    if (added) {
        ga_lock_shared(&to->lock);
        if (insert)
            make_room(to, added, from->words - recoding->words);
        ga_buffer_grow(device, &recoding->codes, &recoding->spare, from->ncodes * sizeof(int32_t));
        const ga_translate_args args = {view_of(from), view_of(to), recoding->codes.data,
                                        (uint32_t)recoding->ncodes, insert};
        ga_launch(device, GA_KERNEL_translate_text, &args, added);
        if (insert)
            read_size(to);
        device->driver.wait();
        ga_unlock();
    }
    recoding->ncodes = from->ncodes;
    recoding->words = from->words;
    ga_unlock();
}

void ga_recode(ga_recoding *recoding, ga_dictionary *from, ga_dictionary *to, bool insert, ga_round *round,
               int column) {
    ga_rows *rows = &round->rows;
    ga_stats *stats = &round->stats[column];
    if (from == to || !ga_stats_has_values(stats))
        return;
    translate(recoding, from, to, insert);
    ga_rows_upload(rows);
    const ga_recode_args args = {rows->frame, recoding->codes.data,
                                 ga_scratch_take(&rows->scratch, ga_rows_padded(rows) * sizeof(int32_t)),
                                 (uint32_t)column};
    ga_rows_launch(rows, GA_KERNEL_recode, &args);
    for (uint32_t p = 0; p < rows->frame.npieces; p++) {
        ga_column *recoded = &ga_rows_piece(rows, p)[column];
        recoded->data = args.recoded + (size_t)rows->pieces[p].first_tile * GA_TILE_ROWS;
        recoded->width = sizeof(int32_t);
        recoded->base = 0;
    }
    *stats = (ga_stats){.seen = stats->seen};
    ga_stats_add(stats, GA_TEXT, ga_make_value(insert ? 0 : -1, 0));
    ga_stats_add(stats, GA_TEXT, ga_make_value((ga_i128)to->ncodes - 1, 0));
}

void ga_recoding_free(ga_device *device, ga_recoding *recoding) {
    ga_buffer_free(device, &recoding->codes);
    ga_buffer_free(device, &recoding->spare);
}

void ga_dictionary_trim(ga_dictionary *dictionary) {
    ga_lock_exclusive(&dictionary->lock);
    uint64_t codes = dictionary->ncodes + 1, words = dictionary->words + 1;
    if (dictionary->entries.bytes > words * 3 / 2 * WORD)
        resize(dictionary, &dictionary->entries, words + words / 4, dictionary->words);
    if (dictionary->offsets.bytes > codes * 3 / 2 * WORD)
        resize(dictionary, &dictionary->offsets, codes + codes / 4, dictionary->ncodes);
    if (dictionary->slots.bytes > codes * 5 / 2 * WORD)
        resize(dictionary, &dictionary->slots, 2 * codes, 0);
    ga_unlock();
}
