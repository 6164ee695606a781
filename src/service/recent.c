/*
 * The tail only grows, until it is made into a segment and starts again. So a search's rows are mostly the
 * start of a run that the device has, or that run and a few more, which are added. Otherwise they begin a new
 * run, and the same launch deletes the runs that nobody is searching. Runs are known by their contents alone,
 * so none is ever stale.
 */
#include "service/recent.h"

#include <stdlib.h>

#include "service/cache.h"
#include "service/slabs.h"

/* Of names, about as many as the tail has when it is emptied. */
#define USUAL_PAIRS 16384

/* The words, and then where each row starts. */
#define RUN_BYTES (GA_MOST_RECENT_WORDS * sizeof(uint64_t) + GA_MOST_RECENT_ROWS * sizeof(uint16_t))
#define TABLE_BYTES (USUAL_PAIRS * (size_t)16)

typedef struct {
    uint64_t *words; /* in host memory */
    size_t capacity;
    uint32_t nwords, rows;
    ga_buffer buffer;
    _Atomic uint32_t users; /* goes up only under the lock */
} run;

struct ga_recent {
    ga_device *device;
    pthread_mutex_t lock;
    ga_slabs table;
    run runs[GA_RECENT_RUNS];
};

typedef struct {
    ga_recent *recent;
    const uint64_t *words; /* in the backend's memory */
    uint32_t nwords, rows;
    uint64_t before;
    ga_recent_view view;

    /* The batch, in host memory and in one piece. */
    uint32_t *keys, *values;
    uint8_t *actions;
    uint32_t count;
    ga_scratch scratch;
} update;

ga_recent *ga_recent_create(ga_device *device) {
    ga_recent *self = ga_new(sizeof *self);
    self->device = device;
    pthread_mutex_init(&self->lock, NULL);
    return self;
}

static void drop_run(ga_recent *self, run *old) {
    ga_buffer_free(self->device, &old->buffer);
    free(old->words);
    *old = (run){0};
}

void ga_recent_free(ga_recent *self) {
    if (!self)
        return;
    for (run *each = self->runs; each < self->runs + GA_RECENT_RUNS; each++)
        drop_run(self, each);
    ga_slabs_free(&self->table);
    pthread_mutex_destroy(&self->lock);
    free(self);
}

/* One that starts with the rows or that they start with, or failing that an empty one. */
static run *find_run(const update *self) {
    run *runs = self->recent->runs, *empty = NULL;
    for (run *each = runs; each < runs + GA_RECENT_RUNS; each++) {
        if (each->nwords == 0)
            empty = each;
        else if (memcmp(each->words, self->words, GA_MIN(each->nwords, self->nwords) * sizeof(uint64_t)) == 0)
            return each;
    }
    return empty;
}

/* For when there is no empty one. Its keys will be left over. */
static run *find_idle_run(ga_recent *self) {
    for (run *each = self->runs; each < self->runs + GA_RECENT_RUNS; each++)
        if (each->users == 0)
            return each;
    return NULL;
}

static void note_row(update *self, const run *of, const uint64_t *row, uint32_t number,
                     ga_slab_action action) {
    for (const uint64_t *token = row + 1; token < ga_next_recent_row(row); token++) {
        self->keys[self->count] = ga_recent_key(*token, (uint32_t)(of - self->recent->runs), number);
        self->values[self->count] = 1u << number % GA_RECENT_GROUP;
        self->actions[self->count++] = action;
    }
}

/* If the batch fails, keys are left over. They only make a later run's bounds looser. */
static void note_deletions(update *self) {
    for (run *old = self->recent->runs; old < self->recent->runs + GA_RECENT_RUNS; old++) {
        if (old->nwords == 0 || old->users > 0)
            continue;
        const uint64_t *row = old->words;
        for (uint32_t r = 0; r < old->rows; r++, row = ga_next_recent_row(row))
            note_row(self, old, row, r, GA_SLAB_DELETE);
        drop_run(self->recent, old);
    }
}

static uint16_t *starts_on_device(const run *of) {
    return (uint16_t *)((uint64_t *)of->buffer.data + GA_MOST_RECENT_WORDS);
}

/* Copies the rows that the run lacks, which no search of it will look at. */
static void note_additions(update *self, run *to) {
    const ga_device_driver *driver = &self->recent->device->driver;
    const size_t bytes = (self->nwords - to->nwords) * sizeof(uint64_t);
    uint16_t starts[GA_MOST_RECENT_ROWS];
    GA_RESERVE(to->words, to->capacity, self->nwords);
    const uint64_t *first = memcpy(to->words + to->nwords, self->words + to->nwords, bytes), *row = first;
    const uint64_t *end = to->words + self->nwords;
    for (uint32_t r = to->rows; r < self->rows; r++, row = ga_next_recent_row(row)) {
        GA_REQUIRE(row < end && ga_row_word_tokens(*row) < end - row);
        starts[r] = (uint16_t)(row - to->words);
        note_row(self, to, row, r, GA_SLAB_MERGE);
    }
    GA_REQUIRE(row == end);
    driver->copy((uint64_t *)to->buffer.data + to->nwords, first, bytes);
    driver->copy(starts_on_device(to) + to->rows, starts + to->rows,
                 (self->rows - to->rows) * sizeof *starts);
}

static void extend(update *self, run *chosen) {
    ga_recent *recent = self->recent;
    const uint64_t since = ga_now();
    size_t most = self->nwords - chosen->nwords;
    for (uint32_t r = 0; chosen->nwords == 0 && r < GA_RECENT_RUNS; r++)
        most += recent->runs[r].nwords;
    const size_t bytes = most * (2 * sizeof(uint32_t) + 1);
    self->keys = ga_new(bytes);
    self->values = self->keys + most;
    self->actions = (uint8_t *)(self->values + most);
    if (chosen->nwords == 0)
        note_deletions(self);
    note_additions(self, chosen);
    const uint32_t *keys = ga_scratch_upload(&self->scratch, self->keys, bytes);
    const ga_slab_batch batch = {.keys = keys,
                                 .values = keys + most,
                                 .actions = (const uint8_t *)(keys + 2 * most),
                                 .count = self->count};
    ga_slabs_apply(&recent->table, &batch, &self->scratch);
    recent->device->driver.wait();
    chosen->nwords = self->nwords;
    chosen->rows = self->rows;
    recent->device->load_nanoseconds += ga_now() - since;
}

static bool allocate(const update *self, run *chosen) {
    ga_recent *recent = self->recent;
    const size_t bytes = RUN_BYTES + (recent->table.nchunks ? 0 : TABLE_BYTES);
    if (bytes > recent->device->cache_limit || !ga_cache_make_room(recent->device, bytes, self->before))
        return false;
    if (recent->table.nchunks == 0)
        ga_slabs_create(&recent->table, recent->device, USUAL_PAIRS, true);
    chosen->buffer.cached = true;
    ga_buffer_allocate(recent->device, &chosen->buffer, RUN_BYTES, false);
    return true;
}

static void take_run(void *argument) {
    update *self = argument;
    run *chosen = find_run(self);
    if (!chosen && (chosen = find_idle_run(self->recent)))
        drop_run(self->recent, chosen);
    if (!chosen || (!chosen->buffer.data && !allocate(self, chosen)))
        return;
    if (chosen->nwords < self->nwords)
        extend(self, chosen);
    chosen->users++;
    self->view = (ga_recent_view){self->recent->table.view, chosen->buffer.data, starts_on_device(chosen),
                                  (uint32_t)(chosen - self->recent->runs), GA_MIN(self->rows, chosen->rows)};
}

ga_recent_view ga_recent_use(ga_recent *self, const uint64_t *words, uint32_t nwords, uint32_t rows,
                             uint64_t before) {
    update work = {.recent = self,
                   .words = words,
                   .nwords = nwords,
                   .rows = rows,
                   .before = before,
                   .scratch.device = self->device};
    pthread_mutex_lock(&self->lock);
    if (!ga_try(take_run, &work, &(ga_message){0}))
        self->device->driver.wait();
    pthread_mutex_unlock(&self->lock);
    ga_scratch_free(&work.scratch);
    free(work.keys);
    return work.view;
}

void ga_recent_give_back(ga_recent *self, const ga_recent_view *view) {
    if (view->rows > 0)
        self->runs[view->run].users--;
}
