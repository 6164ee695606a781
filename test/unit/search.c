/* The service's search, against a comparison of the probe with every row. */
#include <stdlib.h>

#include "backend.h"
#include "core/search/request.h"
#include "unit.h"

#define MOST_PROBES 200

/* All but the last. */
#define SET_METRICS GA_METRIC_ALIGNED

static int compare_keys(const void *left, const void *right) {
    const uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

static bool are_the_least(const uint64_t *found, const test_search_request *search, const test_probe *probe) {
    const corpus none = {0}, *recent = search->recent ? search->recent : &none;
    size_t count = 0, rows = 1 + recent->nrows;
    for (uint32_t s = 0; s < search->nsegments; s++)
        rows += search->segments[s].nrows;
    uint64_t *keys = malloc(rows * sizeof *keys);
    for (uint32_t s = 0; s <= search->nsegments; s++) {
        const corpus *segment = s < search->nsegments ? &search->segments[s] : recent;
        for (const corpus_row *row = segment->rows; row < segment->rows + segment->nrows; row++) {
            /* A key beyond the last one found cannot show that one wrong. */
            const uint64_t key = keys[count] = expected_key(row, &probe->tokens, search->metric);
            count += !row->dead && key >= probe->from && key <= probe->to && key <= found[search->k - 1];
        }
    }
    qsort(keys, count, sizeof *keys, compare_keys);
    bool same = true;
    for (uint32_t i = 0; i < search->k; i++)
        same &= found[i] == (i < count ? keys[i] : GA_NO_KEY);
    free(keys);
    return same;
}

/* Returns the keys, or NULL if they are wrong. */
static const uint64_t *checked_search(const test_search_request *search) {
    ga_message failure;
    const uint64_t before = test_device->searches, *found = ask_service(search, &failure);
    if (!found || test_device->searches != before + search->nprobes)
        return NULL;
    for (uint32_t p = 0; p < search->nprobes; p++) {
        if (!are_the_least(found + (size_t)p * search->k, search, &search->probes[p])) {
            printf("wrong keys for probe %u, with k = %u and metric %d\n", p, search->k, search->metric);
            return NULL;
        }
    }
    return found;
}

/* By Jaccard's distance, and by one of the others in turn. */
static bool finds(const corpus *segments, uint32_t nsegments, const test_probe *probes, uint32_t nprobes,
                  uint32_t k) {
    static uint32_t turn;
    const ga_metric metrics[] = {GA_METRIC_JACCARD, 1 + turn++ % (SET_METRICS - 1)};
    for (size_t m = 0; m < COUNT_OF(metrics); m++)
        EXPECT(checked_search(
            &(test_search_request){segments, probes, nsegments, nprobes, k, .metric = metrics[m]}));
    return true;
}

/* Half are like one of the rows. */
static const test_probe *draw_probes(const corpus *like, uint32_t count, uint32_t most_tokens) {
    static test_probe probes[MOST_PROBES];
    for (uint32_t p = 0; p < count; p++) {
        probes[p] = (test_probe){.tokens = draw_below(2) ? like->rows[draw_below(like->nrows)].tokens
                                                         : draw_tokens(most_tokens),
                                 .to = GA_NO_KEY};
        token_set_add(&probes[p].tokens, draw_below(VOCABULARY));
    }
    return probes;
}

static token_set first_tokens(uint32_t count) {
    token_set set = {{0}};
    for (uint32_t t = 0; t < count; t++)
        token_set_add(&set, t);
    return set;
}

static bool every_codec_gives_the_same_rows(void) {
    for (int c = 0; c < CODEC_CHOICES; c++) {
        corpus rows = draw_corpus(3000, 20, 0, 3);
        corpus_encode(&rows, codec_choices[c]);
        EXPECT(finds(&rows, 1, draw_probes(&rows, 6, 20), 6, 100));
        corpus_free(&rows);
    }
    return true;
}

static bool segments_of_any_size_are_searched(void) {
    static const uint32_t sizes[] = {
        1, 2, 7, 8, 9, 15, 17, 129, GA_BAND_ROWS - 1, GA_BAND_ROWS, GA_BAND_ROWS + 1};
    for (size_t s = 0; s < COUNT_OF(sizes); s++) {
        corpus rows = draw_corpus(sizes[s], 8, draw_below(1000), 2);
        corpus_encode(&rows, GA_CODEC_AUTO);
        const test_probe last = {.tokens = rows.rows[rows.nrows - 1].tokens, .to = GA_NO_KEY};
        EXPECT(finds(&rows, 1, &last, 1, 10) && finds(&rows, 1, draw_probes(&rows, 2, 8), 2, 10));
        corpus_free(&rows);
    }
    return true;
}

/* The number of blocks decides into how many parts a probe is cut, and a batch into how many launches. */
static bool work_can_be_divided_in_any_way(void) {
    static const struct {
        uint32_t blocks, probes, k;
    } cases[] = {{1, 1, 10},  {2, 1, 1},    {3, 1, 64},
                 {64, 1, 10}, {64, 1, 65},  {8, 3, 17},
                 {1, 35, 3},  {1, 1, 1000}, {64, 2, GA_MAX_DEVICE_KEYS}};
    corpus segments[] = {draw_corpus(3 * GA_BAND_ROWS + 500, 16, 1000, 2), draw_corpus(900, 40, 0, 1),
                         draw_corpus(5000, 6, 500000, 1 << 26)};
    for (size_t s = 0; s < COUNT_OF(segments); s++)
        corpus_encode(&segments[s], GA_CODEC_AUTO);
    const ga_device_driver usual = test_device->driver;
    bool right = true;
    for (size_t c = 0; c < COUNT_OF(cases); c++) {
        test_device->driver.search_blocks = cases[c].blocks;
        test_device->driver.search_bands = 1;
        right &= finds(segments, COUNT_OF(segments), draw_probes(segments, cases[c].probes, 16),
                       cases[c].probes, cases[c].k);
    }
    for (test_device->driver.search_blocks = 16; test_device->driver.search_blocks <= 64;
         test_device->driver.search_blocks *= 4)
        right &=
            checked_search(&(test_search_request){segments, draw_probes(segments, 1, 16), COUNT_OF(segments),
                                                  1, 640, .metric = GA_METRIC_EDITS}) != NULL;
    test_device->driver = usual;
    for (size_t s = 0; s < COUNT_OF(segments); s++)
        corpus_free(&segments[s]);
    return right;
}

/* With one block, the list is cut to k and the bound tightened between launches. */
static bool more_keys_than_a_block_holds_are_listed(void) {
    static const struct {
        uint32_t blocks, k;
    } cases[] = {{1, GA_MAX_DEVICE_KEYS + 1}, {1, 5000}, {64, 3000}, {1, GA_MOST_LISTED_KEYS}};
    corpus segments[] = {draw_corpus(GA_BAND_ROWS + 500, 10, 100000, 2),
                         draw_corpus(9000, 40, 0, 1),
                         draw_corpus(5000, 6, 500000, 1 << 26),
                         draw_corpus(1, 6, 20000, 1),
                         draw_corpus(4000, 200, 30000, 3),
                         draw_corpus(300, 9, 50000, 1)};
    for (size_t s = 0; s < COUNT_OF(segments); s++) {
        segments[s].rows[0].dead = true;
        corpus_encode(&segments[s], GA_CODEC_AUTO);
    }
    const ga_device_driver usual = test_device->driver;
    bool right = true;
    for (size_t c = 0; c < COUNT_OF(cases); c++) {
        test_probe probe = *draw_probes(&segments[c + 1], 1, 16);
        if (c == 1)
            probe.from = ga_key(GA_GRADE_UNRELATED / 10 * 9, 0), probe.to = ga_key(GA_GRADE_UNRELATED, 2000);
        test_device->driver.search_blocks = cases[c].blocks;
        right &= finds(segments, COUNT_OF(segments), &probe, 1, cases[c].k);
    }
    test_device->driver = usual;
    for (size_t s = 0; s < COUNT_OF(segments); s++)
        corpus_free(&segments[s]);
    return right;
}

static bool a_batch_answers_each_probe(void) {
    corpus rows = draw_corpus(2000, 30, GA_LAST_POSITION - 1999, 1);
    corpus_encode(&rows, GA_CODEC_AUTO);
    EXPECT(finds(&rows, 1, draw_probes(&rows, MOST_PROBES, 200), MOST_PROBES, 5));
    corpus_free(&rows);
    return true;
}

/* The long rows come last, so that the short ones before them are counted in the same, wider counters. */
static bool counters_do_not_overflow(void) {
    static const uint32_t counts[] = {63, 64, 65, 126, 127, 128, 129, 255, 256, 257, VOCABULARY};
    test_probe probes[COUNT_OF(counts)];
    corpus rows = draw_corpus(GA_BAND_ROWS / 2 + 100, 4, 0, 2);
    for (size_t c = 0; c < COUNT_OF(counts); c++) {
        probes[c] = (test_probe){.tokens = first_tokens(counts[c]), .to = GA_NO_KEY};
        rows.rows[c].tokens = probes[c].tokens;
        rows.rows[c].null = false;
    }
    corpus_encode(&rows, GA_CODEC_AUTO);
    EXPECT(finds(&rows, 1, probes, COUNT_OF(probes), 30));
    corpus_free(&rows);
    return true;
}

static bool dead_rows_are_left_out(void) {
    static const uint32_t percents[] = {1, 50, 99, 100};
    for (size_t c = 0; c < COUNT_OF(percents); c++) {
        corpus rows = draw_corpus(3001, 12, 0, 2);
        for (uint32_t r = 0; r < rows.nrows; r++)
            rows.rows[r].dead = draw_below(100) < percents[c];
        corpus_encode(&rows, GA_CODEC_AUTO);
        EXPECT(finds(&rows, 1, draw_probes(&rows, 4, 12), 4, 50));
        corpus_free(&rows);
    }
    return true;
}

/* To the end, through the rows that share nothing and then the NULLs. */
static bool resuming_gives_every_row_once(void) {
    corpus segments[] = {draw_corpus(1500, 6, 0, 2), draw_corpus(500, 12, 4000, 2)};
    corpus_encode(&segments[0], GA_CODEC_AUTO);
    corpus_encode(&segments[1], GA_CODEC_AUTO);
    for (int trial = 0; trial < 2 * SET_METRICS; trial++) {
        test_probe probe = {.tokens = first_tokens(trial < SET_METRICS ? 5 : 0), .to = GA_NO_KEY};
        test_search_request search = {segments, &probe, 2, 1, 1, .metric = trial % SET_METRICS};
        uint32_t returned = 0;
        for (uint64_t last = 0; last != GA_NO_KEY; probe.from = last + 1, search.k = 1 + draw_below(300)) {
            const uint64_t *found = checked_search(&search);
            EXPECT(found);
            for (uint32_t i = 0; i < search.k; i++)
                returned += (last = found[i]) != GA_NO_KEY;
        }
        EXPECT(returned == 2000);
    }
    corpus_free(&segments[0]);
    corpus_free(&segments[1]);
    return true;
}

static bool is_bounded(const corpus *rows, test_probe probe, ga_metric metric, uint32_t first,
                       uint32_t last) {
    const test_search_request search = {rows, &probe, 1, 1, 40, .metric = metric};
    const uint64_t *found = checked_search(&search);
    EXPECT(found);
    probe.from = found[first];
    probe.to = found[last];
    EXPECT((found = checked_search(&search)) && found[0] == probe.from && found[last - first] == probe.to);
    return true;
}

/* A row that is exactly at the bound is the first to be lost if bands or lists are wrongly passed over. */
static bool both_bounds_are_included(void) {
    static const struct {
        uint32_t rows, most_tokens;
    } cases[] = {{GA_BAND_ROWS + 3000, 12}, {2000, 150}, {300, 1500}};
    for (size_t c = 0; c < COUNT_OF(cases); c++) {
        corpus rows = draw_corpus(cases[c].rows, cases[c].most_tokens, 0, 2);
        corpus_encode(&rows, GA_CODEC_AUTO);
        for (uint32_t trial = 0; trial < 12; trial++)
            EXPECT(is_bounded(&rows, *draw_probes(&rows, 1, cases[c].most_tokens), trial % SET_METRICS,
                              trial / 4, trial / 4 * 9));
        corpus_free(&rows);
    }
    return true;
}

/*
 * Every row has all of the probe, so by overlap they tie, and those stored last have the least positions. Far
 * more qualify than there is room for, however the bound tightens.
 */
static bool a_full_buffer_is_retried(void) {
    static const uint32_t wanted[] = {1, 10, 64, 65, GA_MAX_DEVICE_KEYS};
    const test_probe probe = {.tokens = first_tokens(4), .to = GA_NO_KEY};
    corpus rows = draw_corpus(10000, 0, 0, 1);
    for (uint32_t r = 0; r < rows.nrows; r++)
        rows.rows[r] = (corpus_row){.tokens = first_tokens(4 + r / 100), .position = rows.nrows - r};
    corpus_encode(&rows, GA_CODEC_AUTO);
    for (size_t w = 0; w < COUNT_OF(wanted); w++)
        EXPECT(rows.nrows > 4 * GA_CANDIDATE_ROOM(wanted[w]) &&
               checked_search(
                   &(test_search_request){&rows, &probe, 1, 1, wanted[w], .metric = GA_METRIC_OVERLAP}) &&
               finds(&rows, 1, &probe, 1, wanted[w]));
    corpus_free(&rows);
    return true;
}

/*
 * Every row has the probe's first three tokens, and one has the other five too. Under the bound, only the
 * packets around that row are of any use in the three long lists.
 */
static bool long_lists_are_read_only_where_they_matter(void) {
    corpus rows = draw_corpus(3 * GA_BAND_ROWS, 0, 0, 1);
    for (uint32_t r = 0; r < rows.nrows; r++) {
        rows.rows[r] = (corpus_row){.tokens = first_tokens(r == 50000 ? 8 : 3), .position = r};
        for (uint32_t t = 100; r != 50000 && t < 105; t++)
            token_set_add(&rows.rows[r].tokens, t);
    }
    corpus_encode(&rows, GA_CODEC_AUTO);
    const test_probe probe = {.tokens = first_tokens(8), .to = ga_key(0, GA_LAST_POSITION)};
    const uint64_t before = test_device->postings;
    const uint64_t *found =
        checked_search(&(test_search_request){&rows, &probe, 1, 1, 5, .metric = GA_METRIC_JACCARD});
    const uint64_t read = test_device->postings - before;
    EXPECT(found && found[0] == ga_key(0, 50000));
    EXPECT(read >= 8 && read < GA_BAND_ROWS / 8);
    corpus_free(&rows);
    return true;
}

/* Short rows fill several passes over one shelf, and the longest need wide counters. */
static bool sequences_are_aligned(void) {
    static const struct {
        uint32_t rows, most_tokens;
    } cases[] = {{1, 5}, {5000, 9}, {500, 100}, {100, 1500}};
    for (size_t c = 0; c < COUNT_OF(cases); c++) {
        corpus rows = draw_corpus(cases[c].rows, cases[c].most_tokens, 0, 2);
        corpus_make_sequences(&rows);
        rows.rows[draw_below(rows.nrows)].dead = c > 0;
        corpus_encode(&rows, codec_choices[draw_below(CODEC_CHOICES)]);
        const test_probe *probes = draw_probes(&rows, 4, cases[c].most_tokens);
        for (uint32_t k = 3; k <= 300; k *= 100)
            EXPECT(
                checked_search(&(test_search_request){&rows, probes, 1, 4, k, .metric = GA_METRIC_ALIGNED}));
        EXPECT(
            checked_search(&(test_search_request){&rows, probes, 1, 1, 2000, .metric = GA_METRIC_ALIGNED}));
        corpus_free(&rows);
    }
    return true;
}

/* The least number from 2^16 on that has the same key as some number below 2^16, which is put in *low. */
static uint64_t token_with_shared_key(uint64_t *low) {
    static uint16_t by_key[1 << 20];
    for (uint32_t t = 0; t < 1 << 16; t++)
        by_key[ga_token_key(t) >> 12] = (uint16_t)t;
    uint64_t high = 1 << 16;
    while (ga_token_key(*low = by_key[ga_token_key(high) >> 12]) != ga_token_key(high))
        high++;
    return high;
}

/* Row r has only token r. Gives the tokens these values, and sees whether each then leads to its row. */
static bool tokens_lead_to_their_rows(const uint64_t values[3]) {
    corpus rows = draw_corpus(3, 0, 0, 1);
    for (uint32_t r = 0; r < 3; r++) {
        rows.rows[r] = (corpus_row){.position = r};
        token_set_add(&rows.rows[r].tokens, r);
    }
    corpus_encode(&rows, GA_CODEC_AUTO);
    ga_directory_entry *directory = (ga_directory_entry *)(rows.image + sizeof(ga_segment_header));
    for (uint32_t r = 0; r < 3; r++)
        directory[r].token = values[r];
    for (uint32_t r = 0; r < 3; r++) {
        const test_probe probe = {.tokens = rows.rows[r].tokens, .to = GA_NO_KEY, .values = &values[r]};
        EXPECT(checked_search(&(test_search_request){&rows, &probe, 1, 1, 3, .metric = GA_METRIC_JACCARD}));
    }
    corpus_free(&rows);
    return true;
}

/* Bisection would miss tokens that are out of order, and the hash alone one of two that share a key. */
static bool the_directory_is_hashed(void) {
    uint64_t low;
    const uint64_t high = token_with_shared_key(&low);
    return tokens_lead_to_their_rows((uint64_t[]){9, 7, 5}) &&
           tokens_lead_to_their_rows((uint64_t[]){low, high, UINT64_MAX});
}

static bool recent_rows_are_searched(void) {
    static const struct {
        uint32_t rows, most_tokens, k;
    } cases[] = {{1, 5, 3}, {33, 600, 40}, {700, 12, 10}, {700, 12, 300}, {GA_MOST_RECENT_ROWS, 3, 5}};
    for (size_t c = 0; c < COUNT_OF(cases); c++) {
        corpus old = draw_corpus(200, cases[c].most_tokens, 5000, 1),
               recent = draw_corpus(cases[c].rows, cases[c].most_tokens, 6000, 3);
        const test_probe *probes = draw_probes(&recent, 3, cases[c].most_tokens);
        for (ga_metric metric = 0; metric < GA_METRICS; metric++) {
            if (metric == GA_METRIC_ALIGNED) {
                corpus_make_sequences(&old);
                corpus_make_sequences(&recent);
            }
            if (metric == 0 || metric == GA_METRIC_ALIGNED) {
                free(old.image);
                free(old.dead);
                corpus_encode(&old, GA_CODEC_AUTO);
            }
            EXPECT(checked_search(
                &(test_search_request){&old, probes, 1, 1 + metric % 3, cases[c].k, metric, &recent, false}));
        }
        corpus_free(&old);
        corpus_free(&recent);
    }
    return true;
}

static void (*usual_copy)(void *to, const void *from, size_t bytes);
static size_t copied_bytes;

static void counted_copy(void *to, const void *from, size_t bytes) {
    copied_bytes += bytes;
    usual_copy(to, from, bytes);
}

/* Between host and device, for a search whose tail is these of the rows. SIZE_MAX if it is wrong. */
static size_t bytes_to_search(const corpus *segment, const corpus *rows, uint32_t first, uint32_t end) {
    const corpus recent = {.rows = rows->rows + first, .nrows = end - first};
    const test_probe probe = {.tokens = rows->rows[GA_MIN(end - draw_below(2), rows->nrows - 1)].tokens,
                              .to = GA_NO_KEY};
    usual_copy = test_device->driver.copy;
    test_device->driver.copy = counted_copy;
    copied_bytes = 0;
    const bool right =
        checked_search(&(test_search_request){segment, &probe, 1, 1, 5, GA_METRIC_JACCARD, &recent, true});
    test_device->driver.copy = usual_copy;
    return right ? copied_bytes : SIZE_MAX;
}

/* A session may also see fewer rows than the last one did, or those from before the tail was emptied. */
static bool a_write_loads_only_its_own_row(void) {
    corpus segment = draw_corpus(20000, 12, 0, 1), rows = draw_corpus(1500, 12, 30000, 1);
    corpus_encode(&segment, GA_CODEC_AUTO);
    const size_t cold = bytes_to_search(&segment, &rows, 0, 1000), little = 1024;
    EXPECT(cold > segment.image_bytes && cold < SIZE_MAX && segment.image_bytes > 100 * little);
    for (uint32_t end = 1000; end < 1040; end++)
        EXPECT(bytes_to_search(&segment, &rows, 0, end) < little &&
               bytes_to_search(&segment, &rows, 0, 1 + draw_below(end)) < little);
    uint64_t used = 0;
    for (uint32_t turn = 0; turn < 24; turn++) {
        EXPECT(bytes_to_search(&segment, &rows, turn % 2 ? 0 : 1000, turn % 2 ? 1020 : 1500) < SIZE_MAX);
        used = turn == 3 ? test_device->cache_used : used;
    }
    EXPECT(test_device->cache_used == used);
    evict_index();
    EXPECT(test_device->cache_used == 0);
    corpus_free(&segment);
    corpus_free(&rows);
    return true;
}

static bool requests_past_the_limits_are_refused(void) {
    corpus rows = draw_corpus(10, 4, 0, 1);
    corpus_encode(&rows, GA_CODEC_AUTO);
    const test_probe *probe = draw_probes(&rows, 2, 4);
    const test_search_request requests[] = {
        {&rows, probe, 1, 1, 0, .metric = GA_METRIC_JACCARD},
        {&rows, probe, 1, 1, GA_MOST_LISTED_KEYS + 1, .metric = GA_METRIC_JACCARD},
        {&rows, probe, 1, 2, GA_MAX_DEVICE_KEYS + 1, .metric = GA_METRIC_JACCARD},
        {&rows, probe, 1, 1, 1, .metric = GA_METRICS},
        {&rows, probe, 0, 1, 1, .metric = GA_METRIC_JACCARD}};
    for (size_t r = 0; r < COUNT_OF(requests); r++) {
        ga_message failure;
        EXPECT(!ask_service(&requests[r], &failure) && failure.number == GA_CANNOT_RUN);
    }
    corpus_free(&rows);
    return true;
}

void test_search(void) {
    RUN(every_codec_gives_the_same_rows);
    RUN(segments_of_any_size_are_searched);
    RUN(work_can_be_divided_in_any_way);
    RUN(more_keys_than_a_block_holds_are_listed);
    RUN(a_batch_answers_each_probe);
    RUN(counters_do_not_overflow);
    RUN(dead_rows_are_left_out);
    RUN(resuming_gives_every_row_once);
    RUN(both_bounds_are_included);
    RUN(a_full_buffer_is_retried);
    RUN(long_lists_are_read_only_where_they_matter);
    RUN(sequences_are_aligned);
    RUN(the_directory_is_hashed);
    RUN(recent_rows_are_searched);
    RUN(a_write_loads_only_its_own_row);
    RUN(requests_past_the_limits_are_refused);
}
