#include "planner/spec.h"

#include "catalog/pg_type.h"
#include "fmgr.h"

Const *ga_wrap_spec(const void *spec, size_t bytes) {
    bytea *value = palloc(VARHDRSZ + bytes);
    SET_VARSIZE(value, VARHDRSZ + bytes);
    memcpy(VARDATA(value), spec, bytes);
    return makeConst(BYTEAOID, -1, InvalidOid, -1, PointerGetDatum(value), false, false);
}

void *ga_unwrap_spec(const Const *wrapped) {
    const bytea *value = DatumGetByteaPP(wrapped->constvalue);
    return memcpy(palloc(VARSIZE_ANY_EXHDR(value)), VARDATA_ANY(value), VARSIZE_ANY_EXHDR(value));
}
