/* Chooses the form and size of a group table, and rebuilds it when it no longer serves. */
#ifndef GA_TABLE_H
#define GA_TABLE_H

#include "service/groups.h"

/* Takes in what is known of the round's values. The table itself stays as it is. */
void ga_table_refit(ga_groups *groups, ga_round *round);

/* How many groups there may be in the end. */
uint64_t ga_table_expects(const ga_groups *groups);

/* Whether the key will be the slot. */
bool ga_table_is_direct(const ga_groups *groups);

uint64_t ga_table_slot_bytes(const ga_groups *groups);

/* About how many slots there will be once so many groups are added. */
uint64_t ga_table_likely_slots(const ga_groups *groups, uint64_t more_groups);

/* How many blocks may add to a hash table at once, if each can have so many new groups in hand. */
uint32_t ga_table_blocks(const ga_groups *groups, uint64_t in_hand);

/*
 * Makes the table ready for so many rows. It has room for `groups_needed` more groups, and `in_hand` can come
 * after it has said that it is full.
 */
void ga_table_prepare(ga_groups *groups, uint64_t rows, uint64_t groups_needed, uint64_t in_hand);

/* The same, but returns true if the caller has yet to write every slot, or to clear them. */
bool ga_table_reserve(ga_groups *groups, uint64_t rows, uint64_t groups_needed, uint64_t in_hand);
void ga_table_clear(ga_groups *groups);

#endif
