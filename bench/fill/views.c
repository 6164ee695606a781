/*
 * Page views for workloads/clickbench-table.sql, in order of site. For each 100 rows there are about 18
 * visitors, 10 addresses, 19 URLs, 19 referrers, 9 titles and 6 phrases.
 */
#include "fill.h"

#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/datetime.h"

#define COLUMNS 25
#define SITES 6500

/* The hashes that the queries ask for. */
#define TOP_PAGE_HASH INT64CONST(7000000000000000000)
#define TOP_ORIGIN_HASH INT64CONST(5000000000000000000)

/* `head`, then `piece` so many times, then the number. */
static Datum numbered_text(const char *head, const char *piece, int64 times, const char *mark, int64 number) {
    char text[512];
    char *end = stpcpy(text, head);
    while (times-- > 0)
        end = stpcpy(end, piece);
    end = stpcpy(end, mark);
    end += pg_lltoa(number, end);
    return PointerGetDatum(cstring_to_text_with_len(text, (int)(end - text)));
}

static Datum address_of(const char *start, int64 host, const char *domain, int64 page, int most_folders) {
    char head[80], folder[10] = "/";
    char *end = stpcpy(head, start);
    if (host >= 0)
        end += pg_lltoa(host, end);
    stpcpy(end, domain);
    hex_encode((const char *)&(uint64){scrambled(page, 5)}, 4, folder + 1);
    return numbered_text(head, folder, 1 + page % most_folders, "?", page);
}

static Datum url_of(int64 page) {
    if (page % 6000 != 5999)
        return address_of("http://site", page % SITES, ".example", page, 13);
    return address_of(page % 12000 == 5999 ? "http://www.google" : "http://googled", -1, ".example", page,
                      13);
}

static Datum referrer_of(int64 origin, double rows) {
    const int64 host = skewed((double)origin / rows / 0.3, 3, rows / 30);
    return address_of(origin % 3 == 0 ? "https://www.host" : "http://host", host, ".example", origin, 11);
}

static void make_view(int64 number, int64 count, pg_prng_state *random, Datum *values, bool *nulls) {
    double u[14];
    for (size_t n = 0; n < lengthof(u); n++)
        u[n] = pg_prng_double(random);
    const double rows = (double)count;
    const int64 visitor = skewed(u[0], 2, rows * 0.185), page = skewed(u[1], 5, rows * 0.25);
    const int64 title = skewed(u[1], 5, rows * 0.1), phrase = skewed(u[3], 3, rows * 0.1);
    const int64 origin = skewed(u[4], 5, rows * 0.3), second = skewed(u[5], 1, 31 * SECS_PER_DAY);
    const int64 habits = (int64)(scrambled(visitor, 2) >> 33);
    const int64 model = skewed((double)(scrambled(visitor, 3) & 65535) / 65536, 20, 165);
    const int64 first_day = date2j(2013, 7, 1) - POSTGRES_EPOCH_JDATE;
    const bool searched = u[2] < 0.132, on_phone = habits % 1000 < 56;
    const Datum empty = CStringGetTextDatum("");
    const Datum row[COLUMNS] = {
        UInt64GetDatum(scrambled(number, 6)),
        UInt64GetDatum(scrambled(visitor, 7)),
        UInt64GetDatum(page == 0 ? TOP_PAGE_HASH : scrambled(page, 8)),
        UInt64GetDatum(origin == 0 ? TOP_ORIGIN_HASH : scrambled(origin, 9)),
        Int64GetDatum((first_day * SECS_PER_DAY + second) * USECS_PER_SEC),
        Int32GetDatum(first_day + second / SECS_PER_DAY),
        Int32GetDatum(skewed((double)number / rows, 4, SITES)),
        Int32GetDatum(scrambled(habits % (count / 100 * 13), 10) | 4),
        Int32GetDatum(skewed((double)(habits % 100003) / 100003, 5, 9000)),
        Int16GetDatum(u[6] < 0.0063 ? 1 + skewed(u[7], 5, 18) : 0),
        Int16GetDatum(searched ? 1 + skewed(u[7], 12, 95) : 0),
        Int16GetDatum(skewed(u[8], 2, 10) - 1),
        Int16GetDatum(on_phone ? 1 + model % 40 : 0),
        Int16GetDatum(1024 + 32 * (habits % 29)),
        Int16GetDatum(1900 - skewed(u[9], 3, 1600)),
        Int16GetDatum(1000 - skewed(u[10], 3, 700)),
        Int16GetDatum(u[11] < 0.07),
        Int16GetDatum(u[12] < 0.07),
        Int16GetDatum(u[12] < 0.006),
        Int16GetDatum(u[11] > 0.96),
        on_phone ? numbered_text("Model ", "", 0, "", model) : empty,
        searched ? numbered_text("", "поиск ", 1 + phrase % 7, "", phrase) : empty,
        u[13] < 0.0007 ? empty : url_of(page),
        u[13] > 0.81 ? empty : referrer_of(origin, rows),
        numbered_text(title % 2500 == 2499 ? "Google " : "", "Страница ", 1 + title % 9, "", title)};
    memcpy(values, row, sizeof row);
}

PG_FUNCTION_INFO_V1(fill_views);
Datum fill_views(PG_FUNCTION_ARGS) {
    return fill_with(fcinfo, COLUMNS, make_view);
}
