/* The index's pages. docs/index-format.md has the layout and the locking. */
#ifndef GA_PAGE_H
#define GA_PAGE_H

#include "extension/compat.h"

#include "access/htup_details.h"
#include "storage/bufmgr.h"
#include "utils/rel.h"

#include "core/search/request.h"

#define GA_FORMAT_VERSION 1

#define GA_META_BLOCK 0
#define GA_TAIL_PAGES 16
#define GA_FIRST_BLOB_BLOCK (1 + GA_TAIL_PAGES)

typedef struct {
    uint64 id;  /* 0 for the metapage; a tail page's number; a blob's id plus the page's place in it */
    uint32 crc; /* of the contents, not finalised, so that more can be appended */
    uint16 version, magic;
} GaPageTrailer;

#define GA_PAGE_ROOM (BLCKSZ - MAXALIGN(SizeOfPageHeaderData) - sizeof(GaPageTrailer))

typedef struct {
    ga_blob manifest;
    uint64 serial;                /* counts the manifests */
    uint64 tail_first, tail_last; /* the numbers of the pages that are in no segment, both included */
} GaMeta;

void ga_page_init(Page page, uint64 id);
void ga_page_append(Page page, const void *data, size_t bytes);

static inline size_t ga_page_used(Page page) {
    return ((PageHeader)page)->pd_lower - MAXALIGN(SizeOfPageHeaderData);
}

/* Whether the page has this format and id. With `thorough`, its contents are checked too. */
bool ga_page_is(Page page, uint64 id, bool thorough);

void ga_raise_corrupt(Relation index, BlockNumber block) __attribute__((noreturn));

/* Each returns the page's buffer, locked in that mode. */
Buffer ga_lock_block(Relation index, BlockNumber block, int mode);
Buffer ga_lock_meta(Relation index, int mode, GaMeta *meta);

void ga_page_set_meta(Page page, const GaMeta *meta);

/* Writes the pages of an empty index. */
void ga_create_fork(Relation index, ForkNumber fork);

static inline BlockNumber ga_tail_block(uint64 number) {
    return 1 + number % GA_TAIL_PAGES;
}

/* A position is a TID as one integer. */
#define GA_BLOCK_POSITIONS (MaxHeapTuplesPerPage + 1)

uint64 ga_position_of(Relation index, ItemPointer tid);

static inline ItemPointerData ga_tid_at(uint64 position) {
    ItemPointerData tid;
    ItemPointerSet(&tid, (BlockNumber)(position / GA_BLOCK_POSITIONS), position % GA_BLOCK_POSITIONS);
    return tid;
}

#endif
