#include "fence.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* The first page holds the mapping's size. */
void *fenced_allocate(size_t bytes, bool zeroed) {
    const size_t page = (size_t)getpagesize(), total = GA_ROUND_UP(bytes, page) + 2 * page;
    char *start = mmap(NULL, total, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED || mprotect(start + total - page, page, PROT_NONE) != 0)
        abort();
    *(size_t *)start = total;
    return start + total - page - GA_ROUND_UP(bytes, 8);
}

void fenced_free(void *memory) {
    const size_t page = (size_t)getpagesize();
    char *start = (char *)memory - (uintptr_t)memory % page - page;
    munmap(start, *(size_t *)start);
}
