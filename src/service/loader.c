#include "service/loader.h"

#include <stdlib.h>

/* For one range. Only a tiny gpuagg.batch_rows gets near this, and then the table is not worth the
 * bookkeeping. */
#define MAX_STRIPS 65536

/*
 * Returns false if the strip is to be resident and there is no room. What has been used since this query
 * began stays, or else a table that is too large would push out its own beginning.
 */
static bool allocate_strip(const ga_residency *residency, ga_strip *strip, size_t rows) {
    ga_device *device = residency->query->device;
    const ga_packing packing = ga_choose_packing(&strip->stats);
    const size_t bytes = rows * packing.row_bytes;
    if (strip->buffer.cached && !ga_cache_make_room(device, bytes, residency->opened_at))
        return false;
    strip->column = ga_packed_column(
        packing, bytes ? ga_buffer_allocate(device, &strip->buffer, bytes, false) : NULL, rows);
    return true;
}

static void queue_copy(ga_loader *loader, const ga_column *from, const ga_strip *to, uint32_t first,
                       uint32_t rows) {
    if (rows == 0 || !to->buffer.data)
        return;
    ga_column *pair = ga_rows_add(&loader->packing, rows);
    pair[0] = *from;
    pair[1] = ga_column_from(to->column, first);
}

static void run_copies(ga_loader *loader) {
    if (loader->packing.count) {
        ga_rows_upload(&loader->packing);
        ga_rows_launch(&loader->packing, GA_KERNEL_pack, &loader->packing.frame);
        loader->packing.scratch.device->driver.wait();
    }
    ga_rows_reset(&loader->packing, 2);
}

/* Packs a batch as one more part. If it ends its range, the part takes in all the earlier ones as well. */
static void add_part(ga_loader *loader, ga_load *load, const ga_rows *rows, uint32_t piece, bool last) {
    const size_t ncolumns = rows->frame.ncolumns, earlier = last ? load->nparts : 0;
    GA_RESERVE(load->strips, load->strip_capacity, (load->nparts + 1) * ncolumns + 1);
    GA_RESERVE(load->rows, load->row_capacity, load->nparts + 1);
    ga_strip *strips = load->strips + load->nparts * ncolumns;
    uint32_t *total = &load->rows[load->nparts++];
    *total = rows->pieces[piece].rows;
    for (size_t p = 0; p < earlier; p++)
        *total += load->rows[p];

    for (size_t c = 0; c < ncolumns && !loader->full; c++) {
        ga_strip *strip = &strips[c];
        *strip = (ga_strip){.source = loader->residency->columns[c],
                            .stats = rows->stats[piece * ncolumns + c],
                            .buffer.cached = last};
        for (size_t p = 0; p < earlier; p++)
            ga_stats_merge(&strip->stats, &load->strips[p * ncolumns + c].stats);
        loader->full = !allocate_strip(loader->residency, strip, *total);
        uint32_t first = 0;
        for (size_t p = 0; p < earlier; first += load->rows[p++])
            queue_copy(loader, &load->strips[p * ncolumns + c].column, strip, first, load->rows[p]);
        queue_copy(loader, &ga_rows_piece(rows, piece)[c], strip, first, rows->pieces[piece].rows);
    }
}

static void free_load(ga_device *device, ga_load *load) {
    for (size_t s = 0; s < load->strip_capacity; s++)
        ga_buffer_free(device, &load->strips[s].buffer);
    free(load->strips);
    free(load->rows);
    *load = (ga_load){0};
}

static void publish(ga_residency *residency, uint32_t range, const ga_load *load, const ga_batch *last) {
    ga_query *query = residency->query;
    ga_range_use *use = &residency->ranges[range];
    ga_chunk filled = {.strips = load->strips + (load->nparts - 1) * query->plan->ncolumns,
                       .nstrips = query->plan->ncolumns,
                       .range = range,
                       .stamp = use->stamp,
                       .unchanged_at = residency->request->horizon,
                       .loaded_at = residency->request->horizon,
                       .newest_lsn = last->newest_lsn,
                       .loaded = last->blocks};
    filled.valid = filled.loaded;
    filled.nloaded = ga_block_set_count(&filled.loaded);
    for (unsigned b = 0; b < GA_RANGE_BLOCKS; b++) {
        filled.block_rows[b] = ga_block_set_has(&filled.loaded, b) ? last->block_rows[b] : 0;
        filled.rows += filled.block_rows[b];
    }
    GA_REQUIRE(filled.rows == load->rows[load->nparts - 1]);
    use->action = GA_RANGE_STREAM;
    if (filled.nloaded == 0)
        return;
    query->summary.loaded_rows += filled.rows;
    ga_lock_exclusive(&ga_cache_lock);
    ga_cache_publish(residency->table, &filled);
    ga_unlock();
}

/* The range that a batch is to be kept for, or NULL. */
static ga_load *load_of(ga_loader *loader, uint32_t range) {
    const ga_request *request = loader->residency->request;
    if (range == GA_NO_RANGE || loader->full)
        return NULL;
    GA_REQUIRE(range < request->nranges && loader->residency->ranges[range].action == GA_RANGE_LOAD);
    if (!loader->loads)
        loader->loads = ga_new(request->nranges * sizeof(ga_load));
    return &loader->loads[range];
}

void ga_loader_keep(ga_loader *loader, const ga_rows *rows, ga_batch *const *batches) {
    ga_device *device = loader->packing.scratch.device = rows->scratch.device;
    loader->full |= ga_residency_dictionary_bytes(loader->residency) > ga_dictionary_allowance(device);
    ga_rows_reset(&loader->packing, 2);
    for (uint32_t p = 0; p < rows->frame.npieces; p++) {
        ga_load *load = load_of(loader, batches[p]->range);
        if (!load || batches[p]->ends_range)
            continue;
        add_part(loader, load, rows, p, false);
        loader->full |= load->nparts * rows->frame.ncolumns > MAX_STRIPS;
    }
    run_copies(loader);
    for (uint32_t p = 0; p < rows->frame.npieces; p++) {
        const uint32_t range = batches[p]->range;
        ga_load *load = load_of(loader, range);
        if (!load || !batches[p]->ends_range)
            continue;
        add_part(loader, load, rows, p, true);
        run_copies(loader);
        if (!loader->full)
            publish(loader->residency, range, load, batches[p]);
        free_load(device, load);
    }
}

void ga_loader_free(ga_loader *loader) {
    for (uint32_t r = 0; loader->loads && r < loader->residency->request->nranges; r++)
        free_load(loader->packing.scratch.device, &loader->loads[r]);
    free(loader->loads);
    loader->loads = NULL;
    ga_rows_free(&loader->packing);
}
