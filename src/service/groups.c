#include "service/groups.h"

#include <stdlib.h>

#include "service/reorder.h"
#include "service/slices.h"
#include "service/table.h"

uint64_t ga_groups_finalize(ga_groups *groups, ga_finalize_args *args) {
    ga_tally tally;
    ga_scratch_reset(&groups->scratch);
    args->layout = ga_scratch_upload(&groups->scratch, &groups->layout, sizeof groups->layout);
    args->tally = ga_scratch_zeroed(&groups->scratch, sizeof tally);
    args->table = groups->table.data;
    ga_launch(groups->scratch.device, GA_KERNEL_finalize, args, groups->layout.slots);
    ga_download(groups->scratch.device, &tally, args->tally, sizeof tally);
    ga_check_seen(tally.seen);
    return tally.count;
}

uint64_t ga_groups_count(ga_groups *groups) {
    if (groups->table.data && groups->layout.key_words == 0)
        groups->count = ga_groups_finalize(groups, &(ga_finalize_args){0});
    return groups->count;
}

/* One round on its way into the table. */
typedef struct {
    ga_groups *groups;
    ga_round *round;
    ga_enrol_args *enrol;
    ga_group_args *args;
    ga_outlook outlook;
    ga_strategy strategy;
} adding;

static bool reorders(ga_strategy strategy) {
    return strategy == GA_STRATEGY_PARTITION || strategy == GA_STRATEGY_SORT;
}

/* A set notes its rows' positions, so they stay where they are. */
static ga_strategy choose_strategy(const adding *self) {
    if (self->enrol)
        return ga_table_is_direct(self->groups) ? GA_STRATEGY_DIRECT : GA_STRATEGY_HASH;
    return ga_choose_strategy(self->groups, self->round, &self->outlook);
}

/* To size a hash table, it is worth a look when the estimate is large or has proved wrong. */
static bool worth_surveying(const adding *self) {
    const ga_groups *groups = self->groups;
    if (reorders(self->strategy))
        return true;
    return !ga_table_is_direct(groups) && !groups->tuning.initial_groups &&
           self->outlook.rows >= groups->scratch.device->driver.reorder_rows &&
           (self->args->resumes || (!groups->table.data && self->strategy == GA_STRATEGY_HASH &&
                                    self->outlook.groups < self->outlook.rows));
}

/* The rows that are still to come bring new groups as far as these were all different. */
static void survey(adding *self) {
    ga_groups *groups = self->groups;
    const bool direct = ga_table_is_direct(groups);
    const int bits = ga_choose_survey_bits(groups, &self->outlook);
    ga_survey_rows(groups, self->args, bits, &self->outlook);
    const double found = (double)self->outlook.groups,
                 later = fmax((double)groups->expected_rows - (double)groups->evidence.rows, 0);
    groups->expected_groups =
        groups->count + (uint64_t)(found + later * found / (double)self->round->rows.count * found /
                                               (double)GA_MAX(self->outlook.rows, 1));
    if (direct != ga_table_is_direct(groups)) {
        ga_groups_count(groups);
        ga_survey_rows(groups, self->args, bits, &self->outlook);
    }
    self->strategy = choose_strategy(self);
}

static void reorder(adding *self) {
    ga_groups *groups = self->groups;
    ga_outlook *outlook = &self->outlook;
    if (self->strategy == GA_STRATEGY_SORT) {
        self->round = ga_sort_by_key(groups, self->round, self->args, outlook);
        return;
    }
    ga_round *left = ga_add_by_slices(groups, self->round, self->args, outlook);
    if (left)
        *outlook = (ga_outlook){.rows = left->rows.count, .groups = left->rows.count, .left_over = true};
    self->round = left ? left
                       : ga_partition_rows(groups, self->round, self->args, outlook,
                                           ga_choose_part_bits(groups, outlook))
                             .copy;
}

static void arrange_rows(adding *self) {
    ga_groups *groups = self->groups;
    self->outlook = (ga_outlook){.rows = self->round->rows.count};
    self->outlook.groups = GA_MIN(ga_table_expects(groups), self->outlook.rows);
    if (ga_table_is_direct(groups))
        self->outlook.groups = GA_MIN(self->outlook.groups, groups->key_space);
    self->strategy = choose_strategy(self);
    if (worth_surveying(self))
        survey(self);
    if (!reorders(self->strategy) || self->outlook.rows == 0)
        return;
    reorder(self);
    if (self->outlook.rows)
        ga_rows_upload(&self->round->rows);
    *self->args = (ga_group_args){.frame = self->round->rows.frame};
}

static ga_kernel choose_kernel(const adding *self, bool narrow) {
    const ga_kernel plain[] = {[GA_GROUP_LOCAL] = GA_KERNEL_group_local,
                               [GA_GROUP_DIRECT] = GA_KERNEL_group_direct,
                               [GA_GROUP_HASH] = narrow ? GA_KERNEL_group_narrow : GA_KERNEL_group_hash};
    if (self->enrol)
        return self->args->layout.plain_keys ? GA_KERNEL_enrol : GA_KERNEL_enrol_any;
    return ga_is_plain(&self->args->layout) ? plain[self->args->method] : GA_KERNEL_group_any;
}

/* Returns false if the table filled before all the rows were in. */
static bool launch(adding *self) {
    ga_groups *groups = self->groups;
    ga_device *device = groups->scratch.device;
    ga_group_args *args = self->args;
    const uint64_t rows = self->round->rows.count;
    ga_tactics tactics;
    ga_choose_tactics(groups, &self->outlook, self->strategy, args->frame.ntiles, &tactics);
    const uint64_t in_hand = ga_groups_in_hand(groups, (uint64_t)tactics.local.names << tactics.narrow);
    const bool hash = tactics.method == GA_GROUP_HASH;
    const uint32_t blocks = hash ? ga_table_blocks(groups, in_hand) : device->driver.group_blocks;
    ga_table_prepare(groups, rows, self->outlook.surveyed ? self->outlook.groups : 0, blocks * in_hand);

    ga_progress progress = {0};
    ga_scratch_reset(&groups->scratch);
    if (hash || tactics.nruns || tactics.in_order)
        args->progress = ga_scratch_zeroed(&groups->scratch, sizeof progress);
    if (tactics.nruns)
        args->runs =
            ga_scratch_upload(&groups->scratch, tactics.runs, (tactics.nruns + 1) * sizeof *tactics.runs);
    if (hash && !args->done && groups->count + rows > groups->room)
        args->done = ga_scratch_zeroed(&self->round->rows.scratch, args->frame.ntiles);
    args->table = groups->table.data;
    args->room = hash ? groups->room - groups->count : UINT64_MAX;
    args->nruns = tactics.nruns;
    args->in_order = tactics.in_order;
    args->local = tactics.local;
    args->method = tactics.method;
    args->layout = groups->layout;
    ga_will_read_all(&args->frame, ga_list_of(groups->plan->operands, groups->plan->noperands));
    device->driver.launch(choose_kernel(self, tactics.narrow), args,
                          (ga_launch_shape){.tiles = args->frame.ntiles,
                                            .max_blocks = blocks,
                                            .local_bytes = self->enrol ? 0 : tactics.local_bytes});
    if (hash)
        device->driver.copy(&progress, args->progress, sizeof progress);
    device->driver.wait();
    groups->count += progress.added;
    return !progress.stopped;
}

void ga_groups_add(ga_groups *groups, ga_round *round, ga_enrol_args *enrol) {
    ga_group_args own = {0};
    adding self = {.groups = groups, .round = round, .enrol = enrol, .args = enrol ? &enrol->group : &own};
    ga_table_refit(groups, round);
    if (round->rows.count == 0) {
        ga_table_prepare(groups, 0, 0, 0);
        return;
    }
    ga_rows_upload(&round->rows);
    groups->surveying.device = groups->scratch.device;
    self.args->frame = round->rows.frame;
    for (bool finished = false; !finished; self.args->resumes = true) {
        if (self.round == round)
            arrange_rows(&self);
        else
            self.outlook.surveyed = false;
        if (self.outlook.rows == 0) {
            ga_table_prepare(groups, 0, 0, 0);
            break;
        }
        finished = launch(&self);
    }
    if (round->rows.count >= groups->longest) {
        groups->longest = round->rows.count;
        groups->strategy = self.strategy;
    }
}

void ga_groups_rest(ga_groups *groups) {
    ga_rows_free(&groups->copies[0].rows);
    ga_rows_free(&groups->copies[1].rows);
    ga_rows_free(&groups->selection.rows);
    free(groups->part_starts);
    groups->part_starts = NULL;
    groups->parts_capacity = 0;
    ga_scratch_free(&groups->surveying);
}

void ga_groups_free(ga_groups *groups) {
    ga_groups_rest(groups);
    ga_buffer_free(groups->scratch.device, &groups->table);
    ga_buffer_free(groups->scratch.device, &groups->next_table);
    ga_scratch_free(&groups->scratch);
}
