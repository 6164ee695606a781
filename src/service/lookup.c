#include "service/lookup.h"

/* A direct table with no more slots than this is as quick to look in as a sieve. */
#define CACHED_SLOTS 16384

/* A sieve may have this many bits for each key if that makes it exact, and otherwise has so many. */
#define EXACT_BITS 512
#define HASHED_BITS 16
#define MAX_BITS (GA_BIT(31) - 1)

void ga_groups_make_sieve(ga_groups *groups, uint64_t keys) {
    const ga_layout *layout = &groups->layout;
    const ga_key_field *last = &layout->keys[layout->nkeys - 1];
    if (!layout->plain_keys || (layout->key_words == 0 && layout->slots <= CACHED_SLOTS))
        return;
    const uint64_t key_space = last->stride * last->radix;
    ga_sieve *sieve = &groups->sieve;
    sieve->hashed = last->own_words || key_space > GA_MIN(EXACT_BITS * keys, MAX_BITS);
    sieve->bits = (uint32_t)(sieve->hashed ? GA_MIN(HASHED_BITS * keys + 1, MAX_BITS) : key_space);
    sieve->words = ga_scratch_zeroed(&groups->scratch, GA_DIV_UP((size_t)sieve->bits, 64) * sizeof(uint64_t));
    ga_launch(groups->scratch.device, GA_KERNEL_fill_sieve,
              &(ga_sieve_args){groups->table.data, *sieve, *layout}, layout->slots);
}

static bool has_plain_keys(const ga_layout *layout, const ga_round *round) {
    bool plain = layout->plain_keys;
    for (int k = 0; k < layout->nkeys; k++) {
        const ga_cells *cells = &layout->cells[layout->keys[k].operand];
        const ga_stats *stats = &round->stats[cells->column];
        plain &= !round->unmeasured[cells->column] && !(stats->seen & ~(uint64_t)GA_SEEN_NULL) &&
                 !(stats->tags & ~GA_BIT(cells->scale));
    }
    return plain;
}

int32_t *ga_groups_locate(const ga_groups *groups, ga_round *round, ga_keep keep, ga_lookup action,
                          uint8_t *live, uint64_t *kept) {
    ga_rows *rows = &round->rows;
    ga_tally tally;
    ga_rows_upload(rows);
    ga_locate_args args = {.frame = rows->frame,
                           .table = groups->table.data,
                           .found = ga_scratch_take(&rows->scratch, ga_rows_padded(rows) * sizeof(int32_t)),
                           .live = live,
                           .tally = ga_scratch_zeroed(&rows->scratch, sizeof tally),
                           .sieve = groups->sieve,
                           .keep = keep,
                           .action = action,
                           .layout = groups->layout};
    ga_will_read_all(&args.frame, ga_key_columns(groups->plan));
    ga_rows_launch(rows, has_plain_keys(&groups->layout, round) ? GA_KERNEL_locate : GA_KERNEL_locate_any,
                   &args);
    ga_download(rows->scratch.device, &tally, args.tally, sizeof tally);
    ga_check_seen(tally.seen);
    *kept = tally.count;
    return args.found;
}
