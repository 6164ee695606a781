#include "extension/types.h"

#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "port/pg_bswap.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "extension/numeric_format.h"

StaticAssertDecl(FLOAT8PASSBYVAL, "gpuagg needs 8-byte values to be passed by value");

static const GaType known_types[] = {
    {INT4OID, -1, GA_FAMILY_INTEGER, GA_FORM_INT4, 32},
    {INT8OID, -1, GA_FAMILY_INTEGER, GA_FORM_INT8, 64},
    {INT2OID, -1, GA_FAMILY_INTEGER, GA_FORM_INT2, 16},
    {BOOLOID, -1, GA_FAMILY_BOOL, GA_FORM_BOOL, 0},
    {FLOAT4OID, -1, GA_FAMILY_FLOAT, GA_FORM_FLOAT4, 32},
    {FLOAT8OID, -1, GA_FAMILY_FLOAT, GA_FORM_FLOAT8, 64},
    {NUMERICOID, -1, GA_FAMILY_NUMERIC, GA_FORM_NUMERIC, 0},
    {DATEOID, -1, GA_FAMILY_DATE, GA_FORM_INT4, 0},
    {TIMEOID, -1, GA_FAMILY_TIME, GA_FORM_INT8, 0},
    {TIMESTAMPOID, -1, GA_FAMILY_TIMESTAMP, GA_FORM_INT8, 0},
    {TIMESTAMPTZOID, -1, GA_FAMILY_TIMESTAMPTZ, GA_FORM_INT8, 0},
    {OIDOID, -1, GA_FAMILY_OID, GA_FORM_OID, 0},
    {MONEYOID, -1, GA_FAMILY_MONEY, GA_FORM_INT8, 0},
    {INTERVALOID, -1, GA_FAMILY_INTERVAL, GA_FORM_INTERVAL, 0},
    {UUIDOID, -1, GA_FAMILY_UUID, GA_FORM_UUID, 0},
    {TEXTOID, -1, GA_FAMILY_TEXT, GA_FORM_TEXT, 0},
    {VARCHAROID, -1, GA_FAMILY_TEXT, GA_FORM_TEXT, 0},
    {BPCHAROID, -1, GA_FAMILY_BPCHAR, GA_FORM_TEXT, 0},
    {BYTEAOID, -1, GA_FAMILY_BYTEA, GA_FORM_TEXT, 0},
};

GaType ga_type(Oid type, int32 typmod) {
    for (size_t i = 0; i < lengthof(known_types); i++) {
        if (known_types[i].oid == type) {
            GaType found = known_types[i];
            found.typmod = typmod;
            return found;
        }
    }
    Oid base = getBaseTypeAndTypmod(type, &typmod);
    if (base != type)
        return ga_type(base, typmod);
    if (type_is_enum(type))
        return (GaType){type, typmod, GA_FAMILY_ENUM, GA_FORM_OID, 0};
    return (GaType){type, typmod, GA_FAMILY_NONE, GA_FORM_PRESENCE, 0};
}

GaType ga_type_of(const void *expr) {
    return ga_type(exprType(expr), exprTypmod(expr));
}

static const struct {
    ga_kind kind;
    int width;
} forms[] = {
    [GA_FORM_PRESENCE] = {GA_INT, 0}, [GA_FORM_BOOL] = {GA_INT, 1},      [GA_FORM_INT2] = {GA_INT, 2},
    [GA_FORM_INT4] = {GA_INT, 4},     [GA_FORM_OID] = {GA_INT, 8},       [GA_FORM_INT8] = {GA_INT, 8},
    [GA_FORM_FLOAT4] = {GA_FLOAT, 8}, [GA_FORM_FLOAT8] = {GA_FLOAT, 8},  [GA_FORM_NUMERIC] = {GA_NUMERIC, 8},
    [GA_FORM_UUID] = {GA_UUID, 8},    [GA_FORM_INTERVAL] = {GA_UUID, 8}, [GA_FORM_TEXT] = {GA_TEXT, 4},
};

ga_kind ga_form_kind(GaForm form) {
    return forms[form].kind;
}

int ga_form_width(GaForm form) {
    return forms[form].width;
}

ga_value ga_value_from_datum(GaForm form, Datum datum) {
    switch (form) {
    case GA_FORM_BOOL:
        return ga_make_value(DatumGetBool(datum), 0);
    case GA_FORM_INT2:
        return ga_make_value(DatumGetInt16(datum), 0);
    case GA_FORM_INT4:
        return ga_make_value(DatumGetInt32(datum), 0);
    case GA_FORM_OID:
        return ga_make_value(DatumGetObjectId(datum), 0);
    case GA_FORM_FLOAT4:
        return ga_make_value(ga_as_bits(DatumGetFloat4(datum)), 0);
    case GA_FORM_INT8:
    case GA_FORM_FLOAT8:
        return ga_make_value(DatumGetInt64(datum), 0);
    case GA_FORM_NUMERIC: {
        struct varlena *stored = PG_DETOAST_DATUM_PACKED(datum);
        return ga_read_numeric(VARDATA_ANY(stored), VARSIZE_ANY_EXHDR(stored));
    }
    case GA_FORM_UUID: {
        uint64 halves[2];
        memcpy(halves, DatumGetUUIDP(datum), sizeof halves);
        return (ga_value){(int64)pg_ntoh64(halves[1]), (int64)(pg_ntoh64(halves[0]) ^ GA_SIGN), 0};
    }
    case GA_FORM_INTERVAL: {
        const Interval *interval = DatumGetIntervalP(datum);
        return (ga_value){interval->time, (int64)((uint64)interval->month << 32 | (uint32)interval->day), 0};
    }
    default:
        return ga_make_value(0, 0);
    }
}

Datum ga_datum_from_value(GaForm form, ga_value value) {
    switch (form) {
    case GA_FORM_FLOAT4:
        return Float4GetDatum((float4)ga_as_double(value.low));
    case GA_FORM_NUMERIC:
        return ga_make_numeric(value);
    case GA_FORM_UUID: {
        uint64 *halves = palloc(UUID_LEN);
        halves[0] = pg_hton64((uint64)value.high ^ GA_SIGN);
        halves[1] = pg_hton64((uint64)value.low);
        return PointerGetDatum(halves);
    }
    case GA_FORM_INTERVAL: {
        Interval *interval = palloc(sizeof *interval);
        *interval =
            (Interval){.time = value.low, .day = (int32)value.high, .month = (int32)(value.high >> 32)};
        return IntervalPGetDatum(interval);
    }
    default:
        return Int64GetDatum(value.low);
    }
}

static size_t text_header(size_t bytes) {
    return bytes + VARHDRSZ_SHORT <= VARATT_SHORT_MAX ? VARHDRSZ_SHORT : VARHDRSZ;
}

size_t ga_text_size(size_t bytes) {
    return GA_DIV_UP(text_header(bytes) + bytes, sizeof(uint64));
}

void ga_write_text(uint64 *to, const char *bytes, size_t length) {
    size_t header = text_header(length);
    to[ga_text_size(length) - 1] = 0;
    if (header == VARHDRSZ_SHORT)
        SET_VARSIZE_SHORT(to, header + length);
    else
        SET_VARSIZE(to, header + length);
    memcpy((char *)to + header, bytes, length);
}
