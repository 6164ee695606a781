#include "service/slices.h"

#include "service/reorder.h"
#include "service/table.h"

/* A part is left for all the blocks to share if it is more than this fraction of a multiprocessor's rows. */
#define LEAST_TURNS 8

/* The table must use the hash that the survey did. */
static int slice_bits(const ga_groups *groups, const ga_outlook *outlook) {
    const ga_layout *layout = &groups->layout;
    if (layout->key_words && (layout->probing != GA_PROBING_LINEAR || layout->seed != groups->fitted.seed))
        return 0;
    return ga_choose_slice_bits(groups, outlook, layout->slots);
}

static ga_round *rows_left(ga_groups *groups, ga_round *copy, const ga_outlook *outlook,
                           const ga_slice_args *args, uint32_t listed) {
    const ga_column_list operands = ga_operand_columns(groups);
    const int bits = (int)args->bits;
    ga_round_copy(&groups->selection, copy, &operands, (ga_picks){.positions = args->left, .count = listed});
    for (uint64_t part = 0; part < GA_BIT(bits); part++)
        if (ga_part_start(outlook, bits, part + 1) - ga_part_start(outlook, bits, part) > args->most_rows)
            ga_select_part(&groups->selection, copy, outlook, bits, part);
    return &groups->selection;
}

ga_round *ga_add_by_slices(ga_groups *groups, ga_round *round, const ga_group_args *rows,
                           ga_outlook *outlook) {
    ga_device *device = groups->scratch.device;
    if (!ga_choose_slice_bits(groups, outlook, ga_table_likely_slots(groups, outlook->groups)))
        return NULL;
    const uint64_t in_hand = ga_groups_in_hand(groups, GA_HOT_NAMES);
    const bool blank =
        ga_table_reserve(groups, outlook->rows, outlook->groups, ga_table_blocks(groups, in_hand) * in_hand);
    const int bits = slice_bits(groups, outlook);
    if (!bits) {
        if (blank)
            ga_table_clear(groups);
        return NULL;
    }
    if (bits > outlook->bits)
        ga_survey_rows(groups, rows, bits, outlook);
    const ga_parts parts = ga_partition_rows(groups, round, rows, outlook, bits);

    ga_progress progress;
    ga_rows_upload(&parts.copy->rows);
    ga_slice_args args = {.frame = parts.copy->rows.frame,
                          .table = groups->table.data,
                          .ends = parts.ends,
                          .stretch = ga_stretch_of(groups),
                          .bits = (uint32_t)bits,
                          .most_slots = ga_most_slice_slots(groups->layout.slots, bits),
                          .most_rows =
                              (uint32_t)GA_MAX(outlook->rows / LEAST_TURNS / device->driver.group_blocks,
                                               outlook->rows >> (bits - 1)),
                          .blank = blank,
                          .left = ga_scratch_take(&groups->surveying, outlook->rows * sizeof(int32_t)),
                          .progress = ga_scratch_zeroed(&groups->surveying, sizeof progress),
                          .layout = groups->layout};
    ga_will_read_all(&args.frame, ga_operand_columns(groups));
    device->driver.launch(
        GA_KERNEL_group_slices, &args,
        (ga_launch_shape){.items = 1u << bits,
                          .local_bytes = (args.most_slots + GA_SPARE_SLOTS) * ga_table_slot_bytes(groups)});
    ga_download(device, &progress, args.progress, sizeof progress);
    groups->count += progress.added;
    groups->slices += GA_BIT(bits);
    return rows_left(groups, parts.copy, outlook, &args, (uint32_t)progress.next);
}
