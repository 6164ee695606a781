/* Turns rows into one segment, in memory. */
#ifndef GA_BUILDER_H
#define GA_BUILDER_H

#include "index/manifest.h"

typedef struct GaBuilder GaBuilder;

GaBuilder *ga_builder_create(GaWriter *writer);

/* Takes a row's word and its tokens. Those of a set may be in any order, and have repeats. */
void ga_builder_add_row(GaBuilder *builder, uint64 word, const uint64 *tokens);

/* Takes the segment's rows that are not dead. */
void ga_builder_add_segment(GaBuilder *builder, const GaSegmentEntry *entry);

uint64 ga_builder_weight(const GaBuilder *builder);

/* Writes the segment, if it has any rows, and adds it to the writer's entries. Frees the builder. */
void ga_builder_finish(GaBuilder *builder);

/* The most that a segment may weigh, given so many kilobytes of memory. */
uint64 ga_weight_limit(int kilobytes);

/* For the writer. Reads all of a segment but its lists, or with `whole` those too. */
ga_segment ga_read_segment(Relation index, const GaSegmentEntry *entry, bool whole);

#endif
