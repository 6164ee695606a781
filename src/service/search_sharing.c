/*
 * No search waits for others to arrive. It starts at once, unless enough launches on the same segments are
 * running to keep the device busy. When one of those ends, the search that has waited longest makes the next
 * launch, for itself and for the rest that wait.
 */
#include "service/search_sharing.h"

#include <stdlib.h>

/* While a GPU runs one launch, the next can be copied and queued. */
#define GPU_LAUNCHES 2

/* All wait for the slowest, so only those of modest size share. */
#define MOST_TOKENS 128
#define MOST_KEYS 128
#define MOST_RIDERS 64

typedef enum {
    WAITING,
    LEADING,
    RIDING,
    SERVED,
    LET_DOWN
} rider_state;

typedef struct rider {
    TAILQ_ENTRY(rider) link;
    const ga_search_work *work;
    rider_state state;
    pthread_cond_t changed;
} rider;

/* Its leader comes first. */
typedef struct {
    rider *riders[MOST_RIDERS];
    uint32_t count;
} party;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* Those that wait or lead, in order of arrival. */
static TAILQ_HEAD(, rider) queue = TAILQ_HEAD_INITIALIZER(queue);

static bool can_share(const ga_search_work *a, const ga_search_work *b) {
    return a->metric == b->metric && a->nsegments == b->nsegments && a->recent.words == b->recent.words &&
           a->recent.rows == b->recent.rows &&
           memcmp(a->blobs, b->blobs, a->nsegments * GA_BLOBS_PER_SEGMENT * sizeof *a->blobs) == 0;
}

/* The first after `start`, or with NULL the very first, that is in this state and could share with the work.
 */
static rider *find(const rider *start, const ga_search_work *work, rider_state state) {
    rider *other = start ? TAILQ_NEXT(start, link) : TAILQ_FIRST(&queue);
    while (other && !(other->state == state && can_share(other->work, work)))
        other = TAILQ_NEXT(other, link);
    return other;
}

/* On the CPU device, a launch for one probe mostly keeps one thread busy. */
static bool has_room(const ga_search_work *work) {
    const ga_device_driver *driver = &work->device->driver;
    uint32_t running = 0;
    for (const rider *leader = NULL; (leader = find(leader, work, LEADING));)
        running++;
    return running < (driver->host_memory ? driver->search_blocks : GPU_LAUNCHES);
}

static void gather(party *group, rider *leader) {
    group->riders[group->count++] = leader;
    for (rider *other; group->count < MOST_RIDERS && (other = find(leader, leader->work, WAITING));) {
        TAILQ_REMOVE(&queue, other, link);
        other->state = RIDING;
        group->riders[group->count++] = other;
    }
}

/* The leader's keys are where they belong already. */
static void launch_for(void *argument) {
    const party *group = argument;
    ga_probe probes[MOST_RIDERS];
    uint64_t tokens[MOST_RIDERS * MOST_TOKENS];
    ga_search_work all = *group->riders[0]->work;
    all.probes = probes;
    all.tokens = tokens;
    all.nprobes = group->count;
    all.ntokens = 0;
    for (uint32_t r = 0; r < group->count; r++) {
        const ga_search_work *work = group->riders[r]->work;
        probes[r] = *work->probes;
        probes[r].first_token += all.ntokens;
        memcpy(tokens + all.ntokens, work->tokens, work->ntokens * sizeof *tokens);
        all.ntokens += work->ntokens;
        all.k = GA_MAX(all.k, work->k);
    }
    ga_launch_search(&all);
    for (uint32_t r = 1; r < group->count; r++) {
        const ga_search_work *work = group->riders[r]->work;
        memcpy(ga_exchange_of(work->peer), ga_exchange_of(all.peer) + (size_t)r * all.k,
               work->k * sizeof(uint64_t));
    }
}

static void wake(rider *other, rider_state state) {
    other->state = state;
    pthread_cond_signal(&other->changed);
}

/* Is called and returns with the lock held. */
static void lead(rider *self) {
    party group = {.count = 0};
    gather(&group, self);
    pthread_mutex_unlock(&lock);
    const rider_state outcome = ga_try(launch_for, &group, &(ga_message){0}) ? SERVED : LET_DOWN;
    pthread_mutex_lock(&lock);
    TAILQ_REMOVE(&queue, self, link);
    rider *next = find(NULL, self->work, WAITING);
    if (next)
        wake(next, LEADING);
    for (uint32_t r = 0; r < group.count; r++)
        wake(group.riders[r], outcome);
}

/* If a launch fails, each tries alone, so that none gets another's failure. */
void ga_share_search(const ga_search_work *work) {
    if (work->nprobes > 1 || work->ntokens > MOST_TOKENS || work->k > MOST_KEYS) {
        ga_launch_search(work);
        return;
    }
    rider self = {.work = work, .changed = PTHREAD_COND_INITIALIZER};
    pthread_mutex_lock(&lock);
    self.state = has_room(work) ? LEADING : WAITING;
    TAILQ_INSERT_TAIL(&queue, &self, link);
    while (self.state == WAITING || self.state == RIDING)
        pthread_cond_wait(&self.changed, &lock);
    if (self.state == LEADING)
        lead(&self);
    pthread_mutex_unlock(&lock);
    pthread_cond_destroy(&self.changed);
    if (self.state == LET_DOWN)
        ga_launch_search(work);
} /* NOLINT(clang-analyzer-core.StackAddressEscape): a rider is taken off the queue by its leader */
