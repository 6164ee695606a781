#include "service/fit.h"

#include "service/failure.h"

/* In a mask of the results that use an operand. */
#define USES(function) (1u << GA_RESULT_##function)
#define USES_SUM (USES(SUM) | USES(SUM_FLOAT4) | USES(MEAN))
#define USES_ANY_BITS (USES(BIT_OR) | USES(BIT_NOR))

static int stats_top(const ga_stats *stats) {
    return (int)stats->top - GA_EXPONENT_BIAS;
}

/* Integers and numerics are below 2^bits at the operand's scale. */
static int magnitude_bits(const ga_cells *cells, const ga_stats *stats) {
    if (!cells->plain)
        return stats->top ? GA_DIV_UP(stats_top(stats) + cells->scale * GA_DIGIT_BITS, 1024) : 0;
    if (!ga_stats_has_values(stats))
        return 0;
    return GA_MAX(ga_magnitude_bits(ga_stats_min(stats)), ga_magnitude_bits(ga_stats_max(stats)));
}

/*
 * PostgreSQL raises an error if a running sum overflows, which depends on the order of the rows. Its avg also
 * squares each value times the count.
 */
static void check_float_overflow(const ga_stats *stats, unsigned uses, uint64_t rows) {
    int limit = uses & USES(SUM_FLOAT4) ? 127 : uses & USES(MEAN) ? 510 : 1023;
    if (stats->top && stats_top(stats) + ga_bit_length(rows) > limit)
        ga_fail(GA_DATA_ERROR, "a float sum may overflow");
}

static void describe_operand(ga_cells *cells, const ga_stats *stats, unsigned uses, uint64_t rows) {
    uint64_t scales = stats->tags & GA_SCALE_TAGS;
    ga_check_seen(stats->seen);
    cells->scale = (uint8_t)(scales ? ga_bit_length(scales) - 1 : 0);
    cells->plain = cells->kind == GA_INT || cells->kind == GA_TEXT ||
                   (cells->kind == GA_NUMERIC && !ga_stats_are_irregular(stats));
    int bits = 0;
    if (cells->kind == GA_FLOAT && uses & USES_SUM && stats->top) {
        check_float_overflow(stats, uses, rows);
        cells->exponent = (int16_t)(GA_EXPONENT_BIAS - (int)stats->bottom);
        bits = stats_top(stats) - cells->exponent;
    } else if (cells->kind == GA_INT || cells->kind == GA_NUMERIC) {
        bits = magnitude_bits(cells, stats);
        bool extremes = !cells->plain && uses & (USES(MIN) | USES(MAX));
        if (uses & ~USES(COUNT) && bits + (extremes ? GA_SCALE_BITS + 1 : 0) > GA_NUMERIC_BITS)
            ga_check_seen(GA_SEEN_TOO_WIDE);
        cells->two_words = extremes && bits + GA_SCALE_BITS > 63;
    }
    if (uses & USES_SUM && cells->plain && bits + ga_bit_length(rows) < 64)
        cells->digits = 1;
    else if (uses & USES_SUM)
        cells->digits = (uint8_t)(GA_DIV_UP(GA_MAX(bits, 1), 32) + (rows >= GA_ROWS_PER_ERA));
}

static uint16_t take_words(ga_layout *layout, bool wanted, int count) {
    if (!wanted)
        return 0;
    layout->state_words = (uint16_t)(layout->state_words + count);
    return (uint16_t)(layout->state_words - count);
}

static void take_extremes(ga_layout *layout, const unsigned *uses, bool two_words) {
    for (int o = 0; o < layout->noperands; o++) {
        ga_cells *cells = &layout->cells[o];
        if (cells->two_words != two_words)
            continue;
        cells->min = take_words(layout, uses[o] & USES(MIN), 1 + two_words);
        cells->max = take_words(layout, uses[o] & USES(MAX), 1 + two_words);
    }
}

static void note_uses(ga_result result, unsigned *uses) {
    if (result.function == GA_RESULT_COMOMENT) {
        uses[result.source] |= USES(MEAN);
        for (int o = 0; o < 3 && result.others[o] != GA_NONE; o++)
            uses[result.others[o]] |= o == 0 ? USES(MEAN) : USES(SUM);
    } else if (result.function > GA_RESULT_ROWS && !ga_result_is_ordered(result)) {
        uses[result.source] |= 1u << result.function;
    }
}

static void fit_states(const ga_plan *plan, const ga_evidence *evidence, ga_layout *layout) {
    unsigned uses[GA_MAX_OPERANDS] = {0};
    for (int k = 0; k < plan->nkeys; k++)
        uses[plan->keys[k]] |= USES(KEY);
    for (int r = 0; r < plan->nresults; r++) {
        note_uses(plan->results[r], uses);
        layout->counts_rows |= plan->results[r].function == GA_RESULT_ROWS;
    }

    /* A set keeps its notes in that word. */
    layout->counts_rows |= plan->nresults == 0;

    layout->state_words = 1;
    for (int o = 0; o < plan->noperands; o++) {
        ga_cells *cells = &layout->cells[o];
        uint64_t seen = evidence->stats[o].seen;
        cells->column = plan->operands[o];
        cells->kind = plan->row_kinds[cells->column];
        describe_operand(cells, &evidence->stats[o], uses[o], evidence->rows);
        cells->nulls = take_words(layout, seen & GA_SEEN_NULL && uses[o] & ~USES(KEY), 1);
        cells->specials = take_words(layout, seen & GA_SEEN_SPECIAL && uses[o] & ~USES(COUNT), GA_SPECIALS);
        cells->sum = take_words(layout, cells->digits, cells->digits);
        layout->counts_rows |= cells->nulls || cells->specials || uses[o] & (USES(COUNT) | USES(MEAN));

        /* Their extremes are decoded when they move, which those of a group with no rows yet must not be. */
        layout->counts_rows |= cells->kind == GA_NUMERIC && !cells->plain;
    }
    layout->add_end = layout->state_words;
    for (int o = 0; o < plan->noperands; o++) {
        uint64_t scales = evidence->stats[o].tags & GA_SCALE_TAGS;
        layout->cells[o].largest_scale =
            take_words(layout, scales & (scales - 1) && uses[o] & (USES(KEY) | USES_SUM), 1);
    }
    take_extremes(layout, uses, false);
    layout->max_end = layout->state_words;
    take_extremes(layout, uses, true);
    layout->pair_end = layout->state_words;
    for (int o = 0; o < plan->noperands; o++)
        layout->cells[o].any_bits = take_words(layout, uses[o] & USES_ANY_BITS, 1);
    layout->or_end = layout->state_words;
    for (int o = 0; o < plan->noperands; o++)
        layout->cells[o].odd_bits = take_words(layout, uses[o] & USES(BIT_XOR), 1);

    layout->plain_states = layout->pair_end == layout->state_words;
    for (int o = 0; o < plan->noperands; o++) {
        const ga_cells *cells = &layout->cells[o];
        layout->plain_states &= cells->kind != GA_NUMERIC || cells->plain;
        if (cells->nulls || ga_cells_need_values(cells))
            layout->summed[layout->nsummed++] = (uint8_t)o;
    }
}

static void widen_span(ga_key_span *span, int64_t low, int64_t high) {
    if (!span->known) {
        *span = (ga_key_span){low, high, true};
        return;
    }
    ga_i128 extra = ((ga_i128)GA_MAX(high, span->high) - GA_MIN(low, span->low)) / 2;
    if (low < span->low)
        span->low = (int64_t)GA_MAX(low - extra, low < 0 ? INT64_MIN : 0);
    if (high > span->high)
        span->high = (int64_t)GA_MIN(high + extra, INT64_MAX);
}

static void fit_key(ga_key_field *field, const ga_cells *cells, const ga_stats *stats, ga_key_span *span) {
    uint64_t values = 1;
    field->marks = cells->kind == GA_NUMERIC && stats->seen & GA_SEEN_SPECIAL
                       ? GA_TAG_NULL - GA_MAX_SCALE
                       : (stats->seen & GA_SEEN_NULL) != 0;
    if (cells->kind == GA_NUMERIC && !cells->plain) {
        int bits = magnitude_bits(cells, stats);
        field->own_words = bits > 63 ? 2 : bits > 59;
        if (!field->own_words) {
            field->base = -(int64_t)GA_BIT(bits);
            values = GA_BIT(bits + 1);
        }
    } else if (!cells->plain) {
        field->own_words = cells->kind == GA_UUID ? 2 : 1;
    } else if (ga_stats_has_values(stats)) {
        widen_span(span, ga_stats_min(stats), ga_stats_max(stats));
        field->own_words = (ga_i128)span->high - span->low >= (ga_i128)GA_KEY_WORD_LIMIT / 2;
        if (!field->own_words) {
            field->base = span->low;
            values = (uint64_t)(span->high - span->low) + 1;
        }
    }
    field->radix = values + field->marks;
}

/* Without NaN and -0, floats are equal just when their bits are. */
static bool is_plain_key(const ga_cells *cells, const ga_stats *stats) {
    return cells->plain || (cells->kind == GA_FLOAT && !(stats->seen & GA_SEEN_SPECIAL));
}

uint64_t ga_fit_layout(const ga_plan *plan, ga_evidence *evidence, ga_layout *layout) {
    memset(layout, 0, sizeof *layout);
    layout->nkeys = (uint8_t)plan->nkeys;
    layout->noperands = (uint8_t)plan->noperands;
    fit_states(plan, evidence, layout);

    uint64_t stride = 1;
    int words = 1, word = 0;
    bool plain = true;
    for (int k = 0; k < plan->nkeys; k++) {
        ga_key_field *field = &layout->keys[k];
        field->operand = plan->keys[k];
        fit_key(field, &layout->cells[field->operand], &evidence->stats[field->operand], &evidence->spans[k]);
        const bool alone = plan->nkeys == 1 && !field->marks && field->own_words < 2;
        if (field->own_words && !alone)
            field->radix = field->marks + GA_BIT(field->own_words);
        if ((ga_u128)stride * field->radix > GA_KEY_WORD_LIMIT) {
            word = words++;
            stride = 1;
        }
        field->word = (uint8_t)word;
        field->stride = stride;
        stride *= field->radix;
        if (!alone) {
            field->own_word = (uint8_t)words;
            words += field->own_words;
        }
        plain &= is_plain_key(&layout->cells[field->operand], &evidence->stats[field->operand]);
    }
    if (words > GA_MAX_KEY_WORDS)
        ga_fail(GA_CANNOT_RUN, "the group key takes more than %zu bytes",
                GA_MAX_KEY_WORDS * sizeof(uint64_t));
    layout->key_words = (uint16_t)words;
    layout->plain_words = plain && words <= GA_PLAIN_WORDS;
    layout->plain_keys = plain && words == 1;
    return layout->plain_keys && !layout->keys[0].own_words ? stride : 0;
}
