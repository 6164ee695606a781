/* A test is a function that returns whether it passed. */
#ifndef GA_UNIT_H
#define GA_UNIT_H

#include <stdio.h>

#include "draw.h"

#define EXPECT(condition)                                                                                    \
    do {                                                                                                     \
        if (!(condition)) {                                                                                  \
            printf("%s:%d: %s\n", __FILE__, __LINE__, #condition);                                           \
            return false;                                                                                    \
        }                                                                                                    \
    } while (0)

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

#define RUN(test) run_test(#test, test)
void run_test(const char *name, bool (*test)(void));

void test_arithmetic(void);
void test_plans(void);
void test_requests(void);
void test_codecs(void);

/* These run on the device that use_device chose. */
void test_search(void);
void test_damage(void);
void test_slabs(void);
void test_sort(void);
void test_groups(void);

#endif
