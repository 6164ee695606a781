/* The SQL types that a device can hold, and how their values cross over. */
#ifndef GA_TYPES_H
#define GA_TYPES_H

#include "extension/compat.h"

#include "utils/uuid.h"

#include "core/numeric.h"

/* How a Datum becomes a ga_value. */
typedef enum {
    GA_FORM_PRESENCE, /* any type: only whether it is NULL */
    GA_FORM_BOOL,
    GA_FORM_INT2,
    GA_FORM_INT4,
    GA_FORM_OID,
    GA_FORM_INT8,
    GA_FORM_FLOAT4,
    GA_FORM_FLOAT8,
    GA_FORM_NUMERIC,
    GA_FORM_UUID,
    GA_FORM_INTERVAL,
    GA_FORM_TEXT
} GaForm;

/* Types of one family compare with each other as their device values do. */
typedef enum {
    GA_FAMILY_NONE,
    GA_FAMILY_BOOL,
    GA_FAMILY_INTEGER,
    GA_FAMILY_FLOAT,
    GA_FAMILY_NUMERIC,
    GA_FAMILY_DATE,
    GA_FAMILY_TIME,
    GA_FAMILY_TIMESTAMP,
    GA_FAMILY_TIMESTAMPTZ,
    GA_FAMILY_OID,
    GA_FAMILY_MONEY,
    GA_FAMILY_UUID,

    /* These only as to equality. */
    GA_FAMILY_ENUM,
    GA_FAMILY_TEXT,
    GA_FAMILY_BPCHAR,
    GA_FAMILY_BYTEA,

    /* And these not at all. */
    GA_FAMILY_INTERVAL
} GaFamily;

typedef struct {
    Oid oid; /* under any domains */
    int32 typmod;
    GaFamily family;
    GaForm form;
    int bits; /* of an integer or float */
} GaType;

GaType ga_type(Oid type, int32 typmod);
GaType ga_type_of(const void *expr);

ga_kind ga_form_kind(GaForm form);

/* Bytes in a batch's data plane. */
int ga_form_width(GaForm form);

/* Whether a value's low word is its Datum. */
static inline bool ga_form_is_datum(GaForm form) {
    return form <= GA_FORM_FLOAT8 && form != GA_FORM_FLOAT4;
}

static inline bool ga_family_is_ordered(GaFamily family) {
    return family != GA_FAMILY_NONE && family < GA_FAMILY_ENUM;
}

static inline bool ga_family_has_equality(GaFamily family) {
    return family != GA_FAMILY_NONE && family != GA_FAMILY_INTERVAL;
}

/* For any form but text. A numeric may be toasted. */
ga_value ga_value_from_datum(GaForm form, Datum datum);

/* For any form but text, and a value that is not NULL. */
Datum ga_datum_from_value(GaForm form, ga_value value);

/* How many words text of this many bytes takes. See ga_text_words. */
size_t ga_text_size(size_t bytes);
void ga_write_text(uint64 *to, const char *bytes, size_t length);

#endif
