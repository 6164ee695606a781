/*
 * Walks all of a page's tuples one attribute at a time, so that each loop does one thing and its iterations
 * do not wait for each other. A page that has toasted values or rows older than a column is read row by row.
 */
#include "executor/marshal.h"

#include "access/tupmacs.h"

#include "extension/numeric_format.h"

#define WORD sizeof(uint64)

/* About as much as a core can have on its way from memory. Asking for more would only wait. */
#define FETCH_LINE 64
#define FETCH_STEP (12 * FETCH_LINE)

#define RECENT_BITS 12

typedef struct {
    int length, alignment;
    bool by_value;
    GaBatchColumn *values, *presence; /* where it goes, if anywhere */
} Field;

struct GaMarshaller {
    GaBatcher *batcher;
    TupleDesc description;
    int nfields; /* up to the last that is sent */
    Field *fields;
    Datum *values;
    bool *nulls;

    /* Tuple i's next attribute is at or after at[i] + skipped, and each at[i] is a multiple of `alignment`.
     */
    const char *at[MaxHeapTuplesPerPage];
    size_t skipped;
    int alignment;

    /* On a page that has NULLs, each tuple's bitmap, or `no_nulls`. */
    const bits8 *bitmaps[MaxHeapTuplesPerPage];
    bits8 no_nulls[GA_DIV_UP(MaxHeapAttributeNumber, BITS_PER_BYTE)];

    /* By hash, where in the batch a one-word text may be already. Most such columns have few values. */
    uint32 recent[1 << RECENT_BITS];

    const char *unfetched, *next_page_end;
};

GaMarshaller *ga_marshaller_create(GaBatcher *batcher, TupleDesc description) {
    GaMarshaller *marshaller = palloc0(sizeof *marshaller);
    marshaller->batcher = batcher;
    marshaller->description = description;
    marshaller->fields = palloc0(description->natts * sizeof(Field));
    marshaller->values = palloc(description->natts * sizeof(Datum));
    marshaller->nulls = palloc(description->natts * sizeof(bool));
    memset(marshaller->no_nulls, 0xFF, sizeof marshaller->no_nulls);
    for (int a = 0; a < description->natts; a++) {
        Form_pg_attribute attribute = TupleDescAttr(description, a);
        marshaller->fields[a] = (Field){.length = attribute->attlen,
                                        .alignment = (int)att_align_nominal(1, attribute->attalign),
                                        .by_value = attribute->attbyval};
    }
    for (GaBatchColumn *column = batcher->columns; column < batcher->columns + batcher->ncolumns; column++) {
        Field *field = &marshaller->fields[column->attnum - 1];
        *(column->form == GA_FORM_PRESENCE ? &field->presence : &field->values) = column;
        marshaller->nfields = Max(marshaller->nfields, column->attnum);
    }
    return marshaller;
}

static inline void fetch_ahead(GaMarshaller *marshaller, size_t bytes) {
    const char *line = marshaller->unfetched,
               *end = line + Min(bytes, (size_t)(marshaller->next_page_end - line));
    for (; line < end; line += FETCH_LINE)
        __builtin_prefetch(line);
    marshaller->unfetched = line;
}

static inline const char *aligned(const char *at, int alignment) {
    return at + (-(uintptr_t)at & (uintptr_t)(alignment - 1));
}

/* A value with a one-byte header is not aligned, and padding is zeros. */
static inline const char *varlena_start(const char *at, int alignment) {
    return likely(VARATT_NOT_PAD_BYTE(at)) ? at : aligned(at, alignment);
}

static inline bool is_short(const char *value) {
    return VARATT_IS_1B(value) && !VARATT_IS_1B_E(value);
}

static inline bool is_inline(const char *value) {
    return is_short(value) || VARATT_IS_4B_U(value);
}

#define COPY_AS(type)                                                                                        \
    for (int i = 0; i < count; i++)                                                                          \
    ((type *)to)[i] = *(const type *)(at[i] + skipped)

/* For a fixed-width attribute that no tuple lacks. */
static void read_fixed(GaMarshaller *marshaller, const Field *field, int count) {
    const char **at = marshaller->at;
    if (field->alignment > marshaller->alignment) {
        for (int i = 0; i < count; i++)
            at[i] = aligned(at[i] + marshaller->skipped, field->alignment);
        marshaller->alignment = field->alignment;
        marshaller->skipped = 0;
    }
    const size_t skipped = TYPEALIGN(field->alignment, marshaller->skipped);
    marshaller->skipped = skipped + (size_t)field->length;

    GaBatchColumn *column = field->values;
    if (!column)
        return;
    GaBatcher *batcher = marshaller->batcher;
    char *restrict to = (char *)column->planes.data + (size_t)batcher->rows * column->planes.width;
    if (column->planes.width != field->length) {
        for (int i = 0; i < count; i++)
            ga_batcher_put_datum(batcher, column, batcher->rows + i,
                                 fetch_att(at[i] + skipped, field->by_value, field->length));
    } else if (field->length == sizeof(int64)) {
        COPY_AS(int64);
    } else if (field->length == sizeof(int32)) {
        COPY_AS(int32);
    } else if (field->length == sizeof(int16)) {
        COPY_AS(int16);
    } else {
        COPY_AS(int8);
    }
}

/* Returns the text's offset. Its last word is read so as to end with the value, which may end the page. */
static inline uint32 copy_short_text(uint64 *text, uint32 *used, uint32 *recent, const char *value,
                                     uint32 bytes) {
    uint32 words = GA_DIV_UP(bytes, WORD), offset = *used;
    uint64 last;
    memcpy(&last, value + bytes - WORD, WORD);
    last >>= (-bytes & (WORD - 1)) * BITS_PER_BYTE;
    if (words == 1) {
        uint32 *earlier = &recent[last * UINT64CONST(0x9E3779B97F4A7C15) >> (64 - RECENT_BITS)];
        if (*earlier < offset && text[*earlier] == last)
            return *earlier;
        *earlier = offset;
    }
    for (uint32 w = 0; w + 1 < words; w++)
        memcpy(text + offset + w, value + w * WORD, WORD);
    text[offset + words - 1] = last;
    *used += words;
    return offset;
}

/* For a varlena attribute that no tuple lacks. `form` is a constant, so each caller gets a loop of its own.
 */
static pg_attribute_always_inline bool read_varlenas(GaMarshaller *marshaller, const Field *field, int count,
                                                     GaForm form) {
    GaBatcher *batcher = marshaller->batcher;
    GaBatchColumn *column = field->values;
    const char **at = marshaller->at;
    const size_t skipped = marshaller->skipped;
    const uint32 first = batcher->rows;
    uint64 *text = batcher->text;
    uint32 text_words = batcher->text_words, *offsets = column ? (uint32 *)column->planes.data + first : NULL;
    for (int i = 0; i < count; i++) {
        const char *value = at[i] + skipped;
        if (likely(is_short(value))) {
            uint32 bytes = VARSIZE_1B(value);
            at[i] = value + bytes;
            if (form == GA_FORM_NUMERIC)
                ga_batcher_put(batcher, column, first + i, ga_read_numeric(value + 1, bytes - 1));
            if (form == GA_FORM_TEXT)
                offsets[i] = copy_short_text(text, &text_words, marshaller->recent, value, bytes);
            continue;
        }
        value = varlena_start(value, field->alignment);
        at[i] = value + VARSIZE_ANY(value);
        if (form == GA_FORM_PRESENCE)
            continue;
        if (!is_inline(value))
            return false;
        batcher->text_words = text_words;
        ga_batcher_put_datum(batcher, column, first + i, PointerGetDatum(value));
        text_words = batcher->text_words;
    }
    batcher->text_words = text_words;
    marshaller->skipped = 0;
    marshaller->alignment = 1;
    return true;
}

static inline void put_null(GaBatcher *batcher, const Field *field, int tuple) {
    if (field->values)
        ga_batcher_put_null(batcher, field->values, batcher->rows + tuple);
    if (field->presence)
        ga_batcher_put_null(batcher, field->presence, batcher->rows + tuple);
}

/*
 * For a fixed-width attribute that is sent as it is, or not at all. NULLs cannot be predicted, so the first
 * loop has no branch on them. `width` is a constant: that of the values to copy, or 0.
 */
static pg_attribute_always_inline void read_fixed_or_null(GaMarshaller *marshaller, int attribute, int count,
                                                          size_t width) {
    static const uint64 nothing;
    const Field field = marshaller->fields[attribute];
    const size_t skipped = marshaller->skipped;
    char *restrict to = width ? (char *)field.values->planes.data + marshaller->batcher->rows * width : NULL;
    uint16 lacking[MaxHeapTuplesPerPage];
    int nlacking = 0;
    for (int i = 0; i < count; i++) {
        const uintptr_t present = marshaller->bitmaps[i][attribute >> 3] >> (attribute & 7) & 1;
        const char *start = marshaller->at[i] + skipped, *value = aligned(start, field.alignment);
        const char *const sources[] = {(const char *)&nothing, value};
        marshaller->at[i] = start + (-present & (uintptr_t)(value + field.length - start));
        if (width)
            memcpy(to + i * width, sources[present], width);
        lacking[nlacking] = (uint16)i;
        nlacking += !present;
    }
    for (int n = 0; n < nlacking && (width || field.presence); n++)
        put_null(marshaller->batcher, &field, lacking[n]);
}

/* For any attribute. */
static bool read_any_or_null(GaMarshaller *marshaller, int attribute, int count) {
    const Field *field = &marshaller->fields[attribute];
    GaBatcher *batcher = marshaller->batcher;
    for (int i = 0; i < count; i++) {
        const char *value = marshaller->at[i] += marshaller->skipped;
        if (att_isnull(attribute, marshaller->bitmaps[i])) {
            put_null(batcher, field, i);
            continue;
        }
        value =
            field->length == -1 ? varlena_start(value, field->alignment) : aligned(value, field->alignment);
        marshaller->at[i] = value + (field->length == -1 ? VARSIZE_ANY(value) : (size_t)field->length);
        if (!field->values)
            continue;
        if (field->length == -1 && !is_inline(value))
            return false;
        ga_batcher_put_datum(batcher, field->values, batcher->rows + i,
                             fetch_att(value, field->by_value, field->length));
    }
    return true;
}

static bool read_nullable(GaMarshaller *marshaller, int attribute, int count) {
    const Field *field = &marshaller->fields[attribute];
    const int width = field->values ? field->values->planes.width : 0;
    if (field->length < 0 || (field->values && width != field->length)) {
        if (!read_any_or_null(marshaller, attribute, count))
            return false;
    } else if (width == sizeof(int64)) {
        read_fixed_or_null(marshaller, attribute, count, sizeof(int64));
    } else if (width == sizeof(int32)) {
        read_fixed_or_null(marshaller, attribute, count, sizeof(int32));
    } else if (width == sizeof(int16)) {
        read_fixed_or_null(marshaller, attribute, count, sizeof(int16));
    } else if (width == sizeof(int8)) {
        read_fixed_or_null(marshaller, attribute, count, sizeof(int8));
    } else {
        read_fixed_or_null(marshaller, attribute, count, 0);
    }
    marshaller->skipped = 0;
    marshaller->alignment = 1;
    return true;
}

static bool read_attribute(GaMarshaller *marshaller, const Field *field, int count) {
    if (field->length > 0) {
        read_fixed(marshaller, field, count);
        return true;
    }
    if (!field->values)
        return read_varlenas(marshaller, field, count, GA_FORM_PRESENCE);
    return field->values->form == GA_FORM_TEXT ? read_varlenas(marshaller, field, count, GA_FORM_TEXT)
                                               : read_varlenas(marshaller, field, count, GA_FORM_NUMERIC);
}

/* What it wrote before returning false is written over. */
static bool read_by_attribute(GaMarshaller *marshaller, const HeapTupleHeader *tuples, int count) {
    const int nfields = marshaller->nfields, bitmap_bytes = BITMAPLEN(nfields);
    bits8 never_null[GA_DIV_UP(MaxHeapAttributeNumber, BITS_PER_BYTE)];
    uint16 flags = 0;
    memset(never_null, 0xFF, bitmap_bytes);
    for (int i = 0; i < count && nfields; i++) {
        HeapTupleHeader tuple = tuples[i];
        marshaller->at[i] = (const char *)tuple + tuple->t_hoff;
        if (unlikely(HeapTupleHeaderGetNatts(tuple) < nfields))
            return false;
        flags |= tuple->t_infomask;
    }
    for (int i = 0; i < count && (flags & HEAP_HASNULL); i++) {
        const bits8 *const choices[] = {marshaller->no_nulls, tuples[i]->t_bits};
        const bits8 *bitmap = marshaller->bitmaps[i] = choices[(tuples[i]->t_infomask & HEAP_HASNULL) != 0];
        for (int b = 0; b < bitmap_bytes; b++)
            never_null[b] &= bitmap[b];
    }
    marshaller->skipped = 0;
    marshaller->alignment = MAXIMUM_ALIGNOF;
    for (int a = 0; a < nfields; a++) {
        const Field *field = &marshaller->fields[a];
        if (unlikely(field->length < -1))
            return false;
        if (field->length < 0 || field->values)
            fetch_ahead(marshaller, FETCH_STEP);
        if (!(att_isnull(a, never_null) ? read_nullable(marshaller, a, count)
                                        : read_attribute(marshaller, field, count)))
            return false;
    }
    return true;
}

static void read_by_row(GaMarshaller *marshaller, const HeapTupleHeader *tuples, int count) {
    for (int i = 0; i < count; i++) {
        HeapTupleData tuple = {.t_data = tuples[i]};
        heap_deform_tuple(&tuple, marshaller->description, marshaller->values, marshaller->nulls);
        ga_batcher_add_row(marshaller->batcher, marshaller->values, marshaller->nulls);
    }
}

void ga_marshal_tuples(GaMarshaller *marshaller, const HeapTupleHeader *tuples, int count,
                       const char *next_page) {
    GaBatcher *batcher = marshaller->batcher;
    marshaller->unfetched = next_page;
    marshaller->next_page_end = next_page && marshaller->nfields ? next_page + BLCKSZ : next_page;
    fetch_ahead(marshaller, FETCH_STEP);
    for (int taken; count > 0; tuples += taken, count -= taken) {
        taken = Min(count, (int)batcher->capacity);
        ga_batcher_reserve(batcher, taken,
                           batcher->ntexts ? BLCKSZ / WORD + (size_t)taken * batcher->ntexts : 0);
        uint32 text_words = batcher->text_words;
        if (read_by_attribute(marshaller, tuples, taken)) {
            batcher->rows += taken;
        } else {
            batcher->text_words = text_words;
            read_by_row(marshaller, tuples, taken);
        }
    }
    fetch_ahead(marshaller, BLCKSZ);
}
