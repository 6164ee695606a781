#include "service/map.h"

#include "service/ingest.h"
#include "service/lookup.h"
#include "service/memo.h"
#include "service/pipeline.h"
#include "service/writer.h"

/* How many backends answer at once, and the most that each is asked at a time when there may be several. */
#define MAX_LISTENERS 64
#define LEAST_SHARE 1024
#define MOST_SHARE 32768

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

typedef struct {
    ga_peer *peer;
    uint64_t end; /* of the values that it has been sent */
} question;

static question put_question(const mapping *self, ga_writer *writer, ga_peer *peer, uint64_t share) {
    const uint64_t count = writer->count;
    writer->count = GA_MIN(count, writer->sent + share);
    ga_write_batch(writer, ga_peer_mailbox(peer));
    writer->count = count;
    ga_peer_send(peer, &(ga_message){.type = GA_MSG_ASK,
                                     .number = self->function,
                                     .value = self->together && writer->sent < count});
    return (question){peer, writer->sent};
}

/* Answers are taken in the order of the questions, and each backend gets another as soon as it has answered.
 */
static void converse(const mapping *self, ga_writer *writer, uint64_t before) {
    ga_query *query = self->query;
    const bool alone = self->together || writer->count <= LEAST_SHARE;
    const uint64_t share =
        alone ? writer->count : GA_MIN(GA_MAX(writer->count / MAX_LISTENERS, LEAST_SHARE), MOST_SHARE);
    ga_peer *listeners[MAX_LISTENERS];
    question open[MAX_LISTENERS] = {0};
    size_t nopen = 0;
    for (uint64_t answered = 0; writer->sent < writer->count || nopen > 0;) {
        const size_t count = query->find_listeners(query->job, listeners, alone ? 1 : MAX_LISTENERS);
        for (size_t l = 0; l < count && nopen < MAX_LISTENERS && writer->sent < writer->count; l++) {
            size_t q = 0;
            while (q < nopen && open[q].peer != listeners[l])
                q++;
            if (q == nopen)
                open[nopen++] = put_question(self, writer, listeners[l], share);
        }
        GA_REQUIRE(nopen > 0 && open[0].peer);
        const bool deferred = self->together && open[0].end < writer->count;
        do {
            ga_peer_await(open[0].peer, GA_MSG_ANSWER);
            answered += take_answers(self, ga_peer_mailbox(open[0].peer), before + answered);
            ga_peer_send(open[0].peer, &(ga_message){.type = GA_MSG_DONE});
        } while (!deferred && answered < open[0].end);
        memmove(open, open + 1, --nopen * sizeof *open);
    }
}

static void ask(const mapping *self, ga_round *round, ga_picks news) {
    ga_query *query = self->query;
    ga_action_state *state = self->state;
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
    converse(self, &writer, state->set.count - news.count);
    query->summary.mapped_values += news.count;
}

/* Returns each position's place among the answers, and counts the live rows that have none. */
static ga_picks locate(const mapping *self, const ga_round *round, uint64_t *missing) {
    return (ga_picks){ga_groups_locate(&self->state->set.groups, &self->state->keys, GA_KEEP_MISSING,
                                       GA_FIND_NOTE, NULL, missing),
                      (uint32_t)ga_rows_padded(&round->rows), false};
}

/* Once the answers have sufficed for one round, they are tried first for the next. */
static ga_picks find_answers(const mapping *self, ga_round *round) {
    ga_action_state *state = self->state;
    uint64_t missing;
    view_bits(self, round);
    if (state->set.count > 0 && (state->settled || state->answers.rows.count == 0)) {
        grow_answers(self);
        const ga_picks places = locate(self, round, &missing);
        state->settled = missing == 0;
        if (state->settled)
            return places;
    }
    state->memo.complete = false;
    if (self->together)
        ga_action_forget(self->query->device, state);
    int32_t *firsts = ga_scratch_take(&state->keys.rows.scratch, round->rows.count * sizeof(int32_t));
    const uint32_t added = ga_keyset_add(&state->set, &state->keys, self->expected, firsts, NULL);
    if (added)
        ask(self, round, (ga_picks){firsts, added, false});
    else if (state->set.count == 0)
        grow_answers(self);
    state->memo.complete = true;
    state->settled = added == 0;
    return locate(self, round, &missing);
}

static mapping mapping_of(ga_query *query, int number) {
    const ga_action *action = &query->plan->actions[number];
    mapping self = {.query = query,
                    .inputs = ga_list_of(action->inputs, action->ninputs),
                    .expected = ga_expect(query, action),
                    .function = action->number,
                    .kind = query->plan->row_kinds[action->output]};
    self.state = ga_memo_take(query, number, action->number, &self.inputs, self.kind);
    return self;
}

ga_dictionary *ga_map_dictionary(ga_query *query, int action) {
    ga_action_state *state = mapping_of(query, action).state;
    if (!state->dictionary)
        state->dictionary = ga_dictionary_create(query->device, false);
    return state->dictionary;
}

/* An earlier query that was expected to meet far fewer values is taken to have left most of them. */
int ga_unknown_maps(ga_query *query) {
    const ga_plan *plan = query->plan;
    int count = 0;
    for (const ga_step *step = plan->steps; step < plan->steps + plan->rows.count; step++) {
        if (step->op != GA_OP_MAP)
            continue;
        const mapping self = mapping_of(query, step->index);
        if (self.state->set.count == 0 || self.expected.keys > 2 * self.state->memo.expected) {
            self.state->memo.expected = self.expected.keys;
            count++;
        }
    }
    return count;
}

void ga_map(ga_query *query, ga_round *round, int number) {
    const mapping self = mapping_of(query, number);
    ga_round_gather(round, &(ga_column_list){1, {query->plan->actions[number].output}}, &self.state->answers,
                    &(ga_column_list){1, {0}}, find_answers(&self, round));
}

ga_column ga_rank_values(ga_query *query, int order, ga_stats *stats) {
    const ga_order_spec spec = query->plan->orders[order];
    const uint64_t rows = query->kept.rows.count;
    const ga_column_list inputs = {1, {spec.column}};
    const mapping self = {.query = query,
                          .state = ga_memo_take(query, GA_MAX_ACTIONS + order, spec.ranking, &inputs, GA_INT),
                          .inputs = inputs,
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
