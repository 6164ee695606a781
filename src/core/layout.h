/*
 * The shape of a group table. It is fitted to the values seen so far, and the table is rebuilt when new rows
 * do not fit it.
 *
 * A slot is its key words, then its state words. State word 0 counts the group's rows. If nothing needs that
 * count, the last key word stands in for it, and is only other than zero. Every state word starts at zero and
 * merges by addition, unsigned maximum, OR or XOR, so the result does not depend on the order of rows.
 */
#ifndef GA_LAYOUT_H
#define GA_LAYOUT_H

#include "core/column.h"
#include "core/plan.h"
#include "core/strategy.h"

#define GA_MAX_KEY_WORDS 40
#define GA_PLAIN_WORDS 4

/*
 * Each key is a digit of a mixed-radix number. The first `marks` digit values stand for NULL and the numeric
 * specials, and the rest for base, base + 1 and so on. A value with too wide a range has one or two words of
 * its own. If it is the only key and has no marks, its word is the first.
 *
 * No later word is ever zero, so that each can be claimed by itself. A mixed-radix word counts from 1, and a
 * word of a key's own holds 1 for 0 and says so with a bit of its digit.
 */
typedef struct {
    int64_t base;
    uint64_t radix, stride;
    uint8_t operand, word, marks;
    uint8_t own_word, own_words;
} ga_key_field;

/*
 * The state words of one operand; 0 means none. A sum is a fixed-point integer whose 32-bit digits each have
 * a word, so that adding needs no carry. That makes float sums exact too.
 */
typedef struct {
    uint8_t column, kind;
    uint8_t plain;     /* every value is NULL or a 64-bit integer at `scale` */
    uint8_t scale;     /* numerics are brought to this scale */
    uint8_t digits;    /* words in the sum */
    uint8_t two_words; /* min and max take two words each */
    int16_t exponent;  /* floats: the sum's unit is 2^exponent */
    uint16_t nulls, specials, sum, largest_scale, min, max, any_bits, odd_bits;
} ga_cells;

GA_INLINE bool ga_cells_need_values(const ga_cells *cells) {
    return cells->sum | cells->min | cells->max | cells->specials | cells->largest_scale | cells->any_bits |
           cells->odd_bits;
}

typedef struct {
    uint64_t seed;  /* of the hash */
    uint32_t slots; /* in a hash table: whole windows, and one more for the key that would look empty */
    uint8_t probing, counts_rows;
    uint16_t key_words; /* 0 if the key is the slot number */
    uint16_t add_end;   /* state words before this one merge by addition, */
    uint16_t max_end;   /* then come single maximums, */
    uint16_t pair_end;  /* maximums of two words, */
    uint16_t or_end;    /* words that merge by OR, and then by XOR */
    uint16_t state_words;
    uint8_t nkeys, noperands;
    uint8_t plain_keys;  /* all keys are plain and share one word */
    uint8_t plain_words; /* all keys are plain, and take at most GA_PLAIN_WORDS */
    uint8_t
        plain_states; /* every operand is plain or a float, and every word merges by addition or maximum */
    uint8_t nsummed, summed[GA_MAX_OPERANDS]; /* the operands that have state words */
    ga_key_field keys[GA_MAX_KEYS];
    ga_cells cells[GA_MAX_OPERANDS];
} ga_layout;

/* Mixed-radix words stay below this, which leaves room to count from 1. */
#define GA_KEY_WORD_LIMIT GA_BIT(62)

/* Numeric minimums and maximums carry the display scale in this many low bits. */
#define GA_SCALE_BITS 6

/* Whether a specialised kernel will do. */
GA_INLINE bool ga_is_plain(const ga_layout *layout) {
    return layout->plain_keys && layout->plain_states;
}

GA_INLINE uint32_t ga_state_offset(const ga_layout *layout) {
    return (uint32_t)layout->key_words - !layout->counts_rows;
}

GA_INLINE uint32_t ga_slot_words(const ga_layout *layout) {
    return ga_state_offset(layout) + layout->state_words;
}

/* A hash table's slots are probed this many at a time. */
#define GA_WINDOW 4

GA_INLINE uint64_t ga_hash_key(uint64_t seed, const uint64_t *key, int words) {
    for (int w = 0; w < words; w++)
        seed = ga_hash_word(seed, key[w]);
    return seed;
}

/* Where the search for a key starts. It rises with the hash, so rows in that order go through the table once.
 */
GA_INLINE uint32_t ga_home_slot(const ga_layout *layout, const uint64_t *key, int words) {
    const uint32_t last = layout->slots - 1;
    return key[0] == UINT64_MAX ? last : ga_hash_range(ga_hash_key(layout->seed, key, words), last);
}

GA_INLINE void ga_clear_key(const ga_layout *layout, uint64_t *key) {
    key[0] = 0;
    for (int w = 1; w < layout->key_words; w++)
        key[w] = 1;
}

/* `key` must start out cleared. */
GA_INLINE void ga_key_encode(const ga_layout *layout, int k, ga_value value, uint64_t *key) {
    const ga_key_field *field = &layout->keys[k];
    const ga_cells *cells = &layout->cells[field->operand];
    uint64_t digit = field->marks;
    if (value.tag > GA_MAX_SCALE) {
        digit = (uint64_t)(GA_TAG_NULL - value.tag);
    } else {
        if (cells->kind == GA_FLOAT)
            value.low = ga_float_canonical(value.low);
        else if (cells->kind == GA_NUMERIC)
            value = ga_numeric_widen(value, cells->scale);
        if (field->own_words == 0)
            digit += (uint64_t)value.low - (uint64_t)field->base;
        for (int w = 0; w < field->own_words; w++) {
            const uint64_t own = (uint64_t)(w ? value.high : value.low),
                           stands_in = own == 0 && field->own_word;
            key[field->own_word + w] = own + stands_in;
            digit += stands_in << w;
        }
    }
    key[field->word] += digit * field->stride;
}

/*
 * Whether a value that the layout was not fitted to can be encoded, as none that is in the table could fail
 * to be. A numeric is brought to the key's scale, and may turn out to be too wide.
 */
GA_INLINE bool ga_key_covers(const ga_layout *layout, int k, ga_value *value) {
    const ga_key_field *field = &layout->keys[k];
    const ga_cells *cells = &layout->cells[field->operand];
    if (cells->kind == GA_NUMERIC && value->tag <= GA_MAX_SCALE && value->tag != cells->scale) {
        const ga_value rounded = ga_numeric_round(*value, cells->scale);
        if (value->tag > cells->scale && ga_numeric_compare(rounded, *value) != 0)
            return false;
        *value = rounded;
    }
    if (value->tag > GA_MAX_SCALE)
        return value->tag <= GA_TAG_NULL && GA_TAG_NULL - value->tag < field->marks;
    if (field->own_words < 2 && ga_kind_is_wide(cells->kind) && !ga_is_narrow(*value))
        return false;
    return field->own_words || (uint64_t)value->low - (uint64_t)field->base < field->radix - field->marks;
}

/* `first_word` stands in for key[0], which a table stores in its own way. */
GA_INLINE ga_value ga_key_decode(const ga_layout *layout, int k, uint64_t first_word, const uint64_t *key) {
    const ga_key_field *field = &layout->keys[k];
    uint64_t word = field->radix == 1 ? 0 : field->word ? key[field->word] - 1 : first_word;
    uint64_t digit = (word | field->stride | field->radix) >> 32
                         ? word / field->stride % field->radix
                         : (uint32_t)word / (uint32_t)field->stride % (uint32_t)field->radix;
    if (digit < field->marks)
        return ga_make_value(0, GA_TAG_NULL - (int)digit);
    digit -= field->marks;
    int64_t low = (int64_t)((uint64_t)field->base + digit);
    if (field->own_words)
        low = (int64_t)(field->own_word ? key[field->own_word] - (digit & 1) : first_word);
    ga_value value = {low,
                      field->own_words == 2 ? (int64_t)(key[field->own_word + 1] - (digit >> 1)) : low >> 63,
                      layout->cells[field->operand].scale};
    return value;
}

#endif
