// The primitives that kernels are written against, for CUDA: a warp shares a tile, and a block shares local
// memory. src/core/cpu_lanes.h has the same functions, and says what each one does.
#ifndef GA_CUDA_LANES_CUH
#define GA_CUDA_LANES_CUH

#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
#include <cuda/atomic>

#include "core/column.h"

namespace cg = cooperative_groups;

#define GA_LANES 32
#define GA_BLOCK_THREADS blockDim.x
#define GA_PREFETCHES false
#define GA_READS_PAST_END true // every allocation has a tile to spare

#define GA_UNROLLED _Pragma("unroll")
#define GA_UNROLLED_BY_FOUR _Pragma("unroll 4")

// Unrolled, so that a lane's arrays live in registers.
#define GA_EACH_ROW(i, count) _Pragma("unroll") for (int i = 0; i < GA_LANE_ROWS; i++) if (i < (count))
#define GA_EACH_ROW_IN_TURN(i, count) _Pragma("unroll 1") for (int i = 0; i < (count); i++)
#define GA_EACH_STEP_ROW(i, count) _Pragma("unroll 2") for (int i = 0; i < (count); i++)

// Indexing would move the array out of registers, and a kernel with much shared memory has little cache for
// it. This must not be written with selects: ptxas 13.0 can make those overwrite the array.
template <int count = GA_TILE_ROWS / GA_LANES, class T> GA_INLINE T ga_row_of(const T *values, int i) {
    if constexpr (count == 1) {
        return values[0];
    } else {
        const uint64_t first = ga_row_of<count / 2>(values, i),
                       second = ga_row_of<count / 2>(values + count / 2, i);
        const uint32_t bytes = 0x3210 + (i & count / 2) * (0x4444 / (count / 2));
        return static_cast<T>(uint64_t{__byte_perm(first >> 32, second >> 32, bytes)} << 32 |
                              __byte_perm(first, second, bytes));
    }
}

template <class T> GA_INLINE void ga_set_row(T *values, int i, T value) {
#pragma unroll
    for (int row = 0; row < GA_TILE_ROWS / GA_LANES; row++)
        values[row] = i == row ? value : values[row];
}

struct ga_subset {
    uint32_t bits;
};

GA_INLINE void ga_choose_rows(ga_subset *subset, const uint8_t *flags, int count) {
    subset->bits = 0;
#pragma unroll
    for (int i = 0; i < GA_TILE_ROWS / GA_LANES; i++)
        subset->bits |= i < count ? flags[i] << i : 0;
}

GA_INLINE int ga_take_chosen_row(ga_subset *subset) {
    const int row = __ffs(subset->bits) - 1;
    subset->bits &= subset->bits - 1;
    return row;
}

#define GA_EACH_CHOSEN_ROW(i, subset)                                                                        \
    GA_EACH_ROW (i, GA_LANE_ROWS)                                                                            \
        if ((subset)->bits >> i & 1)

struct ga_worker {
    uint32_t lane, thread;
    uint64_t *local;
    uint32_t taken; // tiles that this warp has had, or items that this block has
    uint32_t per_block;
};

// Each block has a run of tiles, so that it seldom moves to another piece, and its warps take turns in it.
GA_INLINE bool ga_next_tile(ga_worker *worker, uint32_t ntiles, uint32_t *number) {
    if (worker->taken == 0)
        worker->per_block = GA_DIV_UP(ntiles, gridDim.x);
    const uint32_t per_block = worker->per_block;
    uint32_t within = threadIdx.x / GA_LANES + worker->taken++ * (blockDim.x / GA_LANES);
    *number = blockIdx.x * per_block + within;
    return within < per_block && *number < ntiles;
}

GA_INLINE bool ga_next_item(ga_worker *worker, uint32_t nitems, uint32_t *number) {
    *number = blockIdx.x + worker->taken++ * gridDim.x;
    return *number < nitems;
}

GA_INLINE void ga_block_sync() {
    __syncthreads();
}

GA_INLINE bool ga_block_any(bool flag) {
    return __syncthreads_or(flag);
}

GA_INLINE void *ga_in_global_memory(void *address) {
    __builtin_assume(__isGlobal(address));
    return address;
}

GA_INLINE void ga_pause() {
    __nanosleep(20);
}

GA_INLINE void ga_prefetch(const void *) {
}

GA_INLINE void ga_lanes_will_read(const void *address, uint32_t bytes) {
    asm volatile("prefetch.global.L1 [%0];" ::"l"(address));
    asm volatile("prefetch.global.L1 [%0];" ::"l"(static_cast<const char *>(address) + bytes));
}

// Columns are read one after another, so without this a warp would wait for memory once for each. A tile of
// the widest column is 16 cache lines, and so each half of the warp takes a column.
GA_INLINE void ga_prefetch_tile(const ga_worker *worker, const ga_column *columns, uint64_t wanted,
                                uint32_t row, uint32_t rows) {
    const uint32_t next = row - worker->lane, line = worker->lane % 16 * 128;
    if (next + GA_TILE_ROWS > rows)
        return;
    for (wanted &= wanted - worker->lane / 16; wanted; wanted &= wanted - 1, wanted &= wanted - 1) {
        const ga_column *column = columns + ga_trailing_zeros(wanted);
        if (line < column->width * GA_TILE_ROWS)
            asm volatile("prefetch.global.L2 [%0];" ::"l"(static_cast<char *>(column->data) +
                                                          next * column->width + line));
    }
}

GA_INLINE auto ga_warp() {
    return cg::tiled_partition<GA_LANES>(cg::this_thread_block());
}

GA_INLINE void ga_lanes_join() {
    __syncwarp();
}

GA_INLINE uint64_t ga_lanes_first(uint64_t value) {
    return ga_warp().shfl(value, 0);
}

GA_INLINE uint64_t ga_lanes_from(uint64_t value, uint32_t lane) {
    return ga_warp().shfl(value, lane);
}

GA_INLINE uint64_t ga_lanes_max(uint64_t value) {
    return cg::reduce(ga_warp(), value, cg::greater<uint64_t>());
}

GA_INLINE uint64_t ga_lanes_or(uint64_t value) {
    return cg::reduce(ga_warp(), value, cg::bit_or<uint64_t>());
}

GA_INLINE bool ga_lanes_any(bool flag) {
    return ga_warp().any(flag);
}

GA_INLINE uint32_t ga_lanes_sum(uint32_t value) {
    return cg::reduce(ga_warp(), value, cg::plus<uint32_t>());
}

GA_INLINE uint32_t ga_lanes_sum_before(const ga_worker *, uint32_t value) {
    return cg::exclusive_scan(ga_warp(), value);
}

GA_INLINE uint64_t ga_lanes_place(const ga_worker *worker, uint64_t *next, bool wanted) {
    uint32_t wanting = ga_warp().ballot(wanted);
    uint64_t place = *next + __popc(wanting & ((1u << worker->lane) - 1));
    *next += __popc(wanting);
    return place;
}

#define GA_TEAM 4

GA_INLINE uint32_t ga_team_votes(const ga_worker *worker, bool flag) {
    return ga_warp().ballot(flag) >> worker->lane / GA_TEAM * GA_TEAM & ((1u << GA_TEAM) - 1);
}

GA_INLINE uint32_t ga_first_vote(uint32_t votes) {
    return __ffs(votes) - 1;
}

GA_INLINE auto ga_shared_word(const uint64_t *word) {
    return cuda::atomic_ref<uint64_t, cuda::thread_scope_device>(*const_cast<uint64_t *>(word));
}

GA_INLINE unsigned long long *ga_native(uint64_t *word) {
    return reinterpret_cast<unsigned long long *>(word);
}

GA_INLINE uint64_t ga_load_relaxed(const uint64_t *word) {
    return *static_cast<const volatile uint64_t *>(word);
}

GA_INLINE uint64_t ga_load_cached(const uint64_t *word) {
    return __ldca(word);
}

GA_INLINE void ga_overwrite(uint64_t *word, uint64_t value) {
    __builtin_assume(__isGlobal(word));
    atomicExch(ga_native(word), value);
}

GA_INLINE uint64_t ga_load_acquire(const uint64_t *word) {
    return ga_shared_word(word).load(cuda::memory_order_acquire);
}

GA_INLINE void ga_store_release(uint64_t *word, uint64_t value) {
    ga_shared_word(word).store(value, cuda::memory_order_release);
}

GA_INLINE uint64_t ga_read_lock_word(uint64_t *word) {
    uint64_t value = atomicCAS(ga_native(word), 0, 0);
    __threadfence();
    return value;
}

GA_INLINE void ga_write_lock_word(uint64_t *word, uint64_t value) {
    __threadfence();
    atomicExch(ga_native(word), value);
}

GA_INLINE uint64_t ga_compare_swap(uint64_t *word, uint64_t expected, uint64_t value) {
    ga_shared_word(word).compare_exchange_strong(expected, value, cuda::memory_order_acquire);
    return expected;
}

GA_INLINE bool ga_swap_if(uint64_t *word, uint64_t expected, uint64_t value) {
    __builtin_assume(__isGlobal(word));
    return atomicCAS(ga_native(word), expected, value) == expected;
}

GA_INLINE ulonglong2 ga_read_two_words(uintptr_t from, uint32_t pair) {
    return __ldcg(
        reinterpret_cast<const ulonglong2 *>((from & ~uintptr_t{127}) | ((from + pair * 16) & 127)));
}

GA_INLINE void ga_read_words(const uint64_t *from, uint32_t count, uint64_t *words) {
    GA_UNROLLED for (uint32_t i = 0; i < count / 2; i++) {
        const ulonglong2 two = ga_read_two_words(reinterpret_cast<uintptr_t>(from), i);
        words[2 * i] = two.x;
        words[2 * i + 1] = two.y;
    }
}

// A team of lanes reads for each of its members in turn, in one request to memory. All the requests are made
// before any is waited for.
GA_INLINE void ga_lanes_read_words(const ga_worker *worker, const uint64_t *from, uint32_t count,
                                   uint64_t *words) {
    const uint32_t team = count / 2, member = worker->lane % team;
    ulonglong2 *staged = reinterpret_cast<ulonglong2 *>(worker->local), loaded[8];
    __builtin_assume(__isShared(staged));
    GA_UNROLLED for (uint32_t i = 0; i < team; i++) {
        const uintptr_t wanted = ga_lanes_from(reinterpret_cast<uintptr_t>(from), worker->lane - member + i);
        loaded[i] = wanted ? ga_read_two_words(wanted, member) : ulonglong2{};
    }
    GA_UNROLLED for (uint32_t i = 0; i < team; i++)
        staged[(worker->thread - member + i) * (team + 1) + member] = loaded[i];
    __syncwarp();
    GA_UNROLLED for (uint32_t i = 0; i < team; i++) {
        const ulonglong2 two = staged[worker->thread * (team + 1) + i];
        words[2 * i] = two.x;
        words[2 * i + 1] = two.y;
    }
    __syncwarp();
}

GA_INLINE uint64_t ga_claim_word(uint64_t *word, uint64_t value) {
    __builtin_assume(__isGlobal(word));
    return atomicCAS(ga_native(word), 0, value);
}

GA_INLINE uint64_t ga_fetch_add(uint64_t *word, uint64_t amount) {
    return atomicAdd(ga_native(word), amount);
}

GA_INLINE void ga_atomic_add(uint64_t *word, uint64_t amount) {
    __builtin_assume(__isGlobal(word));
    atomicAdd(ga_native(word), amount);
}

GA_INLINE void ga_atomic_or(uint64_t *word, uint64_t flags) {
    atomicOr(ga_native(word), flags);
}

GA_INLINE void ga_atomic_xor(uint64_t *word, uint64_t flags) {
    atomicXor(ga_native(word), flags);
}

GA_INLINE void ga_atomic_max(uint64_t *word, uint64_t value) {
    __builtin_assume(__isGlobal(word));
    atomicMax(ga_native(word), value);
}

// Shared memory adds 32-bit words in hardware and 64-bit ones only in a loop, so a plane of sums is all the
// low halves and then all the high halves. The high half seldom needs touching.
GA_INLINE void ga_local_add(uint64_t *plane, uint32_t size, uint32_t at, int64_t amount) {
    uint32_t *halves = reinterpret_cast<uint32_t *>(plane), low = static_cast<uint32_t>(amount);
    __builtin_assume(__isShared(halves));
    uint32_t high = static_cast<uint32_t>(amount >> 32) + (atomicAdd(halves + at, low) > ~low);
    if (high)
        atomicAdd(halves + size + at, high);
}

GA_INLINE void ga_local_set_sum(uint64_t *plane, uint32_t size, uint32_t at, uint64_t sum) {
    uint32_t *halves = reinterpret_cast<uint32_t *>(plane);
    halves[at] = static_cast<uint32_t>(sum);
    halves[size + at] = static_cast<uint32_t>(sum >> 32);
}

GA_INLINE void ga_local_count(uint64_t *plane, uint32_t at) {
    __builtin_assume(__isShared(plane));
    atomicAdd(reinterpret_cast<uint32_t *>(plane) + at, 1u);
}

GA_INLINE uint64_t ga_local_sum(const uint64_t *plane, uint32_t size, uint32_t at) {
    const uint32_t *halves = reinterpret_cast<const uint32_t *>(plane);
    return static_cast<uint64_t>(halves[size + at]) << 32 | halves[at];
}

// Adding zero to a word of the lane's own is cheaper than branching around the addition.
GA_INLINE void ga_local_increment(uint64_t *counters, uint32_t at, uint32_t bits, bool wanted) {
    __builtin_assume(__isShared(counters));
    const uint32_t byte = wanted ? at * (bits / 8) / 4 * 4 : threadIdx.x * 4;
    atomicAdd(reinterpret_cast<uint32_t *>(reinterpret_cast<char *>(counters) + byte),
              __funnelshift_l(0, wanted, at * bits));
}

GA_INLINE uint32_t ga_local_reserve(uint32_t *next, uint32_t count) {
    __builtin_assume(__isShared(next));
    return atomicAdd(next, count);
}

#define ga_local_take(next) ga_local_reserve(next, 1)

GA_INLINE void ga_local_max(uint64_t *word, uint64_t value) {
    __builtin_assume(__isShared(word));
    atomicMax(ga_native(word), value);
}

GA_INLINE uint64_t ga_local_read(const uint64_t *word) {
    __builtin_assume(__isShared(word));
    return ga_load_relaxed(word);
}

GA_INLINE uint64_t ga_local_swap(uint64_t *word, uint64_t expected, uint64_t value) {
    __builtin_assume(__isShared(word));
    return atomicCAS(ga_native(word), expected, value);
}

#endif
