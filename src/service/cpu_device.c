/* The CPU device: the same kernels on a pool of threads. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/cpu_lanes.h"

#include "core/kernels/all.h"
#include "service/cpu_sort.h"
#include "service/device.h"
#include "service/failure.h"
#include "service/watch.h"

/* A local table should stay in a core's own cache. */
#define LOCAL_BYTES ((size_t)1 << 20)
#define CACHE_BYTES ((size_t)4 << 20)
#define HUGE_PAGE ((size_t)2 << 20)

#if defined(__x86_64__) && !defined(__clang__) && !defined(__SANITIZE_ADDRESS__)
#define FOR_EACH_PROCESSOR __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#else
#define FOR_EACH_PROCESSOR
#endif

#define DEFINE_KERNEL(name, args_type, threads)                                                              \
    FOR_EACH_PROCESSOR static void run_##name(const void *args, ga_worker *worker) {                         \
        ga_kernel_##name(args, worker);                                                                      \
    }
GA_KERNELS(DEFINE_KERNEL)

#define KERNEL_ADDRESS(name, args_type, threads) run_##name,
static void (*const kernels[])(const void *, ga_worker *) = {GA_KERNELS(KERNEL_ADDRESS)};

/* The launching thread always takes part, so a launch never waits for the pool to be free. */
typedef struct task {
    void (*body)(const void *args, ga_worker *worker);
    const void *args;
    uint32_t taken;
    uint32_t wanted, helping;
    struct task *next;
} task;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t work_posted = PTHREAD_COND_INITIALIZER, helper_left = PTHREAD_COND_INITIALIZER;
static task *tasks;
static uint32_t nthreads;
static pthread_once_t pool_started = PTHREAD_ONCE_INIT;

static void take_part(task *work) {
    uint64_t local[LOCAL_BYTES / sizeof(uint64_t)];
    ga_worker worker = {.local = local, .taken = &work->taken};
    work->body(work->args, &worker);
}

static void *help(void *unused) {
    pthread_mutex_lock(&lock);
    for (;;) {
        task *work = NULL;
        for (task *open = tasks; open; open = open->next)
            if (open->wanted && (!work || open->helping <= work->helping))
                work = open;
        if (!work) {
            pthread_cond_wait(&work_posted, &lock);
            continue;
        }
        work->wanted--;
        work->helping++;
        pthread_mutex_unlock(&lock);
        take_part(work);
        pthread_mutex_lock(&lock);
        work->wanted = 0;
        if (--work->helping == 0)
            pthread_cond_broadcast(&helper_left);
    }
    return NULL;
}

static void start_pool(void) {
    for (uint32_t i = 1; i < nthreads; i++)
        ga_start_thread(help, NULL);
}

static void run_on_pool(void (*body)(const void *, ga_worker *), const void *args, uint32_t threads) {
    task work = {.body = body, .args = args, .wanted = threads - 1};
    if (threads <= 1) {
        take_part(&work);
        return;
    }
    pthread_once(&pool_started, start_pool);
    pthread_mutex_lock(&lock);
    work.next = tasks;
    tasks = &work;
    pthread_mutex_unlock(&lock);
    for (uint32_t i = 1; i < threads; i++)
        pthread_cond_signal(&work_posted);

    take_part(&work);

    pthread_mutex_lock(&lock);
    task **link = &tasks;
    while (*link != &work)
        link = &(*link)->next;
    *link = work.next;
    while (work.helping)
        pthread_cond_wait(&helper_left, &lock);
    pthread_mutex_unlock(&lock);
}

static void launch(ga_kernel kernel, const void *args, ga_launch_shape shape) {
    uint32_t threads = GA_MIN(shape.items + GA_DIV_UP(shape.tiles, 4 * GA_TILES_PER_TAKE), nthreads);
    if (shape.max_blocks)
        threads = GA_MIN(threads, shape.max_blocks);

    /* A busy machine can take any time over a kernel, so this is only a place for faults. */
    const uint32_t token = ga_watch_begin();
    if (ga_fault_in_call())
        _exit(1);
    ga_watch_end(token);
    run_on_pool(kernels[kernel], args, threads);
}

typedef struct {
    void (*body)(void *args, uint32_t part);
    void *args;
    uint32_t count;
} part_list;

static void run_parts(const void *args, ga_worker *worker) {
    const part_list *parts = args;
    for (uint32_t part; ga_next_item(worker, parts->count, &part);)
        parts->body(parts->args, part);
}

void ga_cpu_each_part(void (*body)(void *args, uint32_t part), void *args, uint32_t nparts) {
    run_on_pool(run_parts, &(part_list){body, args, nparts}, GA_MIN(nparts, nthreads));
}

static void *allocate(size_t bytes, bool zeroed) {
    char *memory = zeroed ? calloc(1, bytes) : malloc(bytes);
    if (memory && bytes >= 2 * HUGE_PAGE) {
        size_t skipped = -(uintptr_t)memory % HUGE_PAGE;
        madvise(memory + skipped, (bytes - skipped) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
    }
    return memory;
}

static void clear(void *memory, size_t bytes) {
    memset(memory, 0, bytes);
}

static void copy(void *to, const void *from, size_t bytes) {
    memcpy(to, from, bytes);
}

static void wait_for_nothing(void) {
}

static bool pin_nothing(void *memory, size_t bytes) {
    return false;
}

/* The machine's memory, or the container's limit if that is less. */
static uint64_t usable_memory(void) {
    uint64_t bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    char text[32];
    FILE *file = fopen("/sys/fs/cgroup/memory.max", "re");
    if (file) {
        uint64_t limit = fgets(text, sizeof text, file) ? strtoull(text, NULL, 10) : 0;
        bytes = limit ? GA_MIN(bytes, limit) : bytes;
        fclose(file);
    }
    return bytes;
}

void ga_cpu_open(ga_device_driver *driver) {
    cpu_set_t processors;
    nthreads =
        sched_getaffinity(0, sizeof processors, &processors) == 0 ? (uint32_t)CPU_COUNT(&processors) : 1;
    *driver = (ga_device_driver){
        .host_memory = true,
        .memory_bytes = usable_memory() / 4,
        .round_rows = (uint64_t)nthreads << 16,
        .reorder_rows = (uint64_t)nthreads << 15,
        .local_bytes = LOCAL_BYTES,
        .cache_bytes = CACHE_BYTES,
        .lanes = GA_LANES,
        .group_blocks = nthreads,
        .group_block_tiles = 1,
        .search_blocks = nthreads,
        .search_bands = 12,
        .allocate = allocate,
        .release = free,
        .clear = clear,
        .copy = copy,
        .launch = launch,
        .wait = wait_for_nothing,
        .pin = pin_nothing,
        .sort = ga_cpu_sort,
        .running_sums = ga_cpu_running_sums,
    };
    snprintf(driver->name, sizeof driver->name, "%u CPU threads", nthreads);
}
