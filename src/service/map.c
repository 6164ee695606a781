#include "service/map.h"

#include "service/ingest.h"
#include "service/lookup.h"
#include "service/pipeline.h"
#include "service/writer.h"

typedef struct {
    ga_query *query;
    ga_action_state *state;
    ga_column_list inputs;
    ga_expectation expected;
    uint32_t function;
    uint8_t kind;  /* of the answers */
    bool together; /* each answer depends on all the inputs */
} mapping;

/*
 * A function can tell 1.0 from 1.00 and 0 from -0, so the keys are the planes of the inputs, as integers. A
 * narrow value may or may not have a high word, which at worst makes two keys of it.
 */
static void split_planes(ga_column *planes) {
    const ga_column whole = planes[0];
    planes[0] = (ga_column){.data = whole.data, .base = whole.base, .width = whole.width};
    planes[1] = whole.high ? (ga_column){.data = whole.high, .width = sizeof *whole.high}
                           : (ga_column){.tag = GA_TAG_NULL};
    planes[2] = whole.tags ? (ga_column){.data = whole.tags, .width = 1} : (ga_column){.base = whole.tag};
}

static void view_bits(const mapping *self, ga_round *round) {
    ga_round *view = &self->state->keys;
    ga_column_list planes = {0};
    for (int i = 0; i < self->inputs.count; i++)
        for (int p = ga_kind_is_wide(round->kinds[self->inputs.numbers[i]]) ? 3 : 1; p > 0; p--)
            ga_list_column(&planes, self->inputs.numbers[i]);
    ga_round_view(view, round, &planes);
    for (int c = 0; c < planes.count;) {
        const bool wide = ga_kind_is_wide(view->kinds[c]);
        ga_check_seen(view->stats[c].seen);
        for (uint32_t p = 0; wide && p < view->rows.frame.npieces; p++)
            split_planes(ga_rows_piece(&view->rows, p) + c);
        for (const int end = c + (wide ? 3 : 1); c < end; c++) {
            view->kinds[c] = GA_INT;
            view->unmeasured[c] = wide;
            view->stats[c].seen &= GA_SEEN_NULL;
        }
    }
}

/* Makes room for an answer to every key. */
static void grow_answers(const mapping *self) {
    ga_action_state *state = self->state;
    ga_device *device = self->query->device;
    const size_t count = state->set.count;
    const ga_stats stats = state->answers.stats[0];
    ga_buffer_grow(device, &state->low, &state->spare, count * sizeof(int64_t));
    ga_buffer_grow(device, &state->tags, &state->spare, count);
    if (ga_kind_is_wide(self->kind))
        ga_buffer_grow(device, &state->high, &state->spare, count * sizeof(int64_t));
    ga_round_reset(&state->answers, device, &self->kind, 1);
    state->answers.stats[0] = stats;
    *ga_rows_add(&state->answers.rows, (uint32_t)count) = (ga_column){.data = state->low.data,
                                                                      .high = state->high.data,
                                                                      .tags = state->tags.data,
                                                                      .width = sizeof(int64_t)};
}

/* Returns how many the batch had. */
static uint32_t take_answers(const mapping *self, ga_batch *batch, uint64_t first) {
    ga_action_state *state = self->state;
    ga_rows *rows = &state->arriving.rows;
    ga_round_reset(&state->arriving, self->query->device, &self->kind, 1);
    ga_fetch_batches(rows, &self->kind, &state->dictionary, &batch, 1, &self->query->summary, NULL);
    const uint32_t count = (uint32_t)rows->count;
    GA_REQUIRE(first + count <= state->set.count);
    ga_stats_merge(&state->answers.stats[0], &rows->stats[0]);

    const ga_column from = rows->columns[0];
    const size_t taken = rows->scratch.taken;
    ga_rows_reset(rows, 2);
    rows->scratch.taken = taken;
    ga_column *pair = ga_rows_add(rows, count);
    pair[0] = from;
    pair[1] = ga_column_from(state->answers.rows.columns[0], first);
    ga_rows_upload(rows);
    ga_rows_launch(rows, GA_KERNEL_pack, &rows->frame);
    self->query->device->driver.wait();
    return count;
}

static void ask(const mapping *self, ga_round *round, ga_picks news) {
    ga_query *query = self->query;
    ga_action_state *state = self->state;
    ga_peer *peer = query->listener;
    ga_batch *mailbox = ga_peer_mailbox(peer);
    ga_column columns[GA_MAX_INPUTS];
    state->asking.device = query->device;
    ga_writer writer = {
        .scratch = &state->asking, .columns = columns, .ncolumns = self->inputs.count, .count = news.count};
    ga_round_copy(&state->made, round, &self->inputs, news);
    for (int i = 0; i < self->inputs.count; i++) {
        columns[i] = state->made.rows.columns[self->inputs.numbers[i]];
        writer.dictionaries[i] = query->dictionaries[self->inputs.numbers[i]];
    }
    grow_answers(self);

    const uint64_t before = state->set.count - news.count;
    for (uint64_t answered = 0; writer.sent < writer.count;) {
        ga_write_batch(&writer, mailbox);
        const bool more = self->together && writer.sent < writer.count;
        ga_peer_send(peer, &(ga_message){.type = GA_MSG_ASK, .number = self->function, .value = more});
        do {
            ga_peer_await(peer, GA_MSG_ANSWER);
            answered += take_answers(self, mailbox, before + answered);
            ga_peer_send(peer, &(ga_message){.type = GA_MSG_DONE});
        } while (!more && answered < writer.sent);
    }
    query->summary.mapped_values += news.count;
}

/* Returns each position's place among the answers. */
static ga_picks find_answers(const mapping *self, ga_round *round) {
    ga_action_state *state = self->state;
    view_bits(self, round);
    int32_t *firsts = ga_scratch_take(&state->keys.rows.scratch, round->rows.count * sizeof(int32_t));
    const uint32_t added = ga_keyset_add(&state->set, &state->keys, self->expected, firsts, NULL);
    if (added)
        ask(self, round, (ga_picks){firsts, added, false});
    else if (state->set.count == 0)
        grow_answers(self);
    return (ga_picks){
        ga_groups_locate(&state->set.groups, &state->keys, GA_KEEP_ALL, GA_FIND_NOTE, NULL, &(uint64_t){0}),
        (uint32_t)ga_rows_padded(&round->rows), false};
}

void ga_map(ga_query *query, ga_round *round, int number) {
    const ga_action *action = &query->plan->actions[number];
    const mapping self = {.query = query,
                          .state = ga_query_action(query, number),
                          .inputs = ga_list_of(action->inputs, action->ninputs),
                          .expected = ga_expect(query, action),
                          .function = action->number,
                          .kind = round->kinds[action->output]};
    ga_round_gather(round, &(ga_column_list){1, {action->output}}, &self.state->answers,
                    &(ga_column_list){1, {0}}, find_answers(&self, round));
}

ga_column ga_rank_values(ga_query *query, int order, ga_stats *stats) {
    const ga_order_spec spec = query->plan->orders[order];
    const uint64_t rows = query->kept.rows.count;
    const mapping self = {.query = query,
                          .state = ga_query_action(query, GA_MAX_ACTIONS + order),
                          .inputs = {1, {spec.column}},
                          .expected = {rows, rows / 16, query->request->tuning},
                          .function = spec.ranking,
                          .kind = GA_INT,
                          .together = true};
    const ga_picks places = find_answers(&self, &query->kept);
    const ga_column_list only = {1, {0}};
    ga_round_copy(&self.state->made, &self.state->answers, &only, places);
    *stats = self.state->made.stats[0];
    return self.state->made.rows.columns[0];
}
