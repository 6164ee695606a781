/*
 * What the service needs of a device. Each thread has its own queue of operations, which run in order. A
 * device that fails in any other way than by running out of memory ends the process, since CUDA cannot
 * recover.
 */
#ifndef GA_DEVICE_H
#define GA_DEVICE_H

#include "core/kernels.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    uint32_t tiles;      /* how much work there is */
    uint32_t max_blocks; /* 0 for as many as fit */
    size_t local_bytes;
    uint32_t items; /* in place of tiles, for a kernel whose blocks take one item at a time */
} ga_launch_shape;

/* Keys to sort and the row that goes with each, all in device memory. A sort overwrites the spare arrays. */
typedef struct {
    uint64_t *keys, *spare_keys;
    uint32_t *rows, *spare_rows;
    uint32_t count;
} ga_pairs;

typedef struct {
    char name[128];
    bool host_memory;      /* its pointers and the host's are the same */
    uint64_t memory_bytes; /* what it may use by default */
    uint64_t round_rows;   /* how many rows to compute columns for at a time */
    uint64_t reorder_rows; /* the fewest that are worth surveying and partitioning */
    size_t local_bytes;    /* the most that a block can have */
    size_t cache_bytes;    /* of a table that is still quick to reach at random */
    uint32_t lanes;
    uint32_t group_blocks, group_block_tiles; /* blocks of a group kernel, and tiles that each has in hand */
    uint32_t search_blocks, search_bands;     /* blocks that keep it busy, and bands that are worth a block */

    void *(*allocate)(size_t bytes, bool zeroed); /* NULL if there is no room */
    void (*release)(void *memory);
    void (*clear)(void *memory, size_t bytes);
    /* In any direction. A source in host memory that is not pinned may be reused at once. */
    void (*copy)(void *to, const void *from, size_t bytes);
    void (*launch)(ga_kernel kernel, const void *args, ga_launch_shape shape);
    void (*wait)(void);
    /* Lets copies to and from host memory run at full speed, if it can. */
    bool (*pin)(void *memory, size_t bytes);
    void (*unpin)(void *memory);
    /* See sort.h. When `work` is NULL, these only return how many bytes of working memory they need. */
    size_t (*sort)(void *work, size_t work_bytes, ga_pairs *pairs, int bits);
    size_t (*running_sums)(void *work, size_t work_bytes, uint64_t *values, uint32_t count);
} ga_device_driver;

void ga_cpu_open(ga_device_driver *driver);

/* Returns false, with the reason, if that GPU cannot be used. */
bool ga_cuda_open(ga_device_driver *driver, int gpu, char *reason, size_t reason_size);

/* 0 in a build without CUDA. */
int ga_cuda_version(void);

#ifdef __cplusplus
}
#endif

#endif
