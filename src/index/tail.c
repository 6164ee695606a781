#include "index/tail.h"

#include "access/generic_xlog.h"

uint32 ga_tail_width(Relation index) {
    return ga_index_form(index) == GA_TOKEN_GRAMS ? sizeof(uint64) : ga_token_width(index->rd_opcintype[0]);
}

static Buffer lock_tail_page(Relation index, uint64 number, int mode) {
    Buffer buffer = ga_lock_block(index, ga_tail_block(number), mode);
    if (!ga_page_is(BufferGetPage(buffer), number, mode == BUFFER_LOCK_SHARE))
        ga_raise_corrupt(index, ga_tail_block(number));
    return buffer;
}

static bool read_rows(GaTail *tail, const char *at, const char *end, uint32 width) {
    for (uint64 word; at + sizeof word <= end; tail->rows++) {
        memcpy(&word, at, sizeof word);
        at += sizeof word;
        const size_t count = ga_row_word_tokens(word);
        if (count * width > (size_t)(end - at))
            return false;
        uint64 *tokens = tail->end + 1;
        *tail->end = word;
        if (width == sizeof(uint64))
            memcpy(tokens, at, count * width);
        else
            for (size_t t = 0; t < count; t++)
                tokens[t] = ((const uint32 *)at)[t];
        tail->end = tokens + count;
        at += count * width;
    }
    return at == end;
}

GaTail ga_tail_read(Relation index, uint64 first, uint64 end, uint32 width) {
    GaTail tail = {.words = palloc((end - first) * (GA_PAGE_ROOM / width) * sizeof(uint64))};
    tail.end = tail.words;
    for (uint64 number = first; number < end; number++) {
        Buffer buffer = lock_tail_page(index, number, BUFFER_LOCK_SHARE);
        Page page = BufferGetPage(buffer);
        if (!read_rows(&tail, PageGetContents(page), PageGetContents(page) + ga_page_used(page), width))
            ga_raise_corrupt(index, ga_tail_block(number));
        UnlockReleaseBuffer(buffer);
    }
    return tail;
}

static size_t row_bytes(Relation index, const GaTokens *tokens) {
    return sizeof(uint64) + (tokens ? (size_t)tokens->count * ga_tail_width(index) : 0);
}

bool ga_tail_can_hold(Relation index, const GaTokens *tokens) {
    return row_bytes(index, tokens) <= GA_PAGE_ROOM;
}

/* Starts a new page if the last has more than so many bytes in it. Returns false if the ring is full. */
static bool turn_page(Relation index, size_t most_used) {
    GaMeta meta;
    Buffer meta_buffer = ga_lock_meta(index, BUFFER_LOCK_EXCLUSIVE, &meta);
    Buffer last = lock_tail_page(index, meta.tail_last, BUFFER_LOCK_EXCLUSIVE);
    const bool needed = ga_page_used(BufferGetPage(last)) > most_used;
    const bool possible = ++meta.tail_last - meta.tail_first < GA_TAIL_PAGES;
    UnlockReleaseBuffer(last);
    if (needed && possible) {
        Buffer next = ga_lock_block(index, ga_tail_block(meta.tail_last), BUFFER_LOCK_EXCLUSIVE);
        GenericXLogState *record = GenericXLogStart(index);
        ga_page_set_meta(GenericXLogRegisterBuffer(record, meta_buffer, GENERIC_XLOG_FULL_IMAGE), &meta);
        ga_page_init(GenericXLogRegisterBuffer(record, next, GENERIC_XLOG_FULL_IMAGE), meta.tail_last);
        GenericXLogFinish(record);
        UnlockReleaseBuffer(next);
    }
    UnlockReleaseBuffer(meta_buffer);
    return !needed || possible;
}

bool ga_tail_seal(Relation index) {
    return turn_page(index, 0);
}

/* The metapage stays locked, so a page that is no longer the last never changes. */
static uint32 append_to_last(Relation index, const char *row, size_t bytes) {
    GaMeta meta;
    Buffer meta_buffer = ga_lock_meta(index, BUFFER_LOCK_SHARE, &meta);
    Buffer buffer = lock_tail_page(index, meta.tail_last, BUFFER_LOCK_EXCLUSIVE);
    const bool fits = ga_page_used(BufferGetPage(buffer)) + bytes <= GA_PAGE_ROOM;
    if (fits) {
        GenericXLogState *record = GenericXLogStart(index);
        ga_page_append(GenericXLogRegisterBuffer(record, buffer, 0), row, bytes);
        GenericXLogFinish(record);
    }
    UnlockReleaseBuffer(buffer);
    UnlockReleaseBuffer(meta_buffer);
    return fits ? (uint32)(meta.tail_last - meta.tail_first + 1) : 0;
}

uint32 ga_tail_append(Relation index, const GaTokens *tokens, uint64 position) {
    char row[GA_PAGE_ROOM + sizeof(uint64)];
    const uint64 word = ga_row_word(tokens, position);
    const size_t bytes = row_bytes(index, tokens), width = ga_tail_width(index);
    memcpy(row, &word, sizeof word);
    for (uint32 t = 0; tokens && t < tokens->count; t++)
        memcpy(row + sizeof word + t * width, &tokens->items[t], sizeof(uint64));
    uint32 pages;
    while ((pages = append_to_last(index, row, bytes)) == 0 && turn_page(index, GA_PAGE_ROOM - bytes)) {
    }
    return pages;
}
