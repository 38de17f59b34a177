/*
 * The groups that a batch touches, in bounded memory.
 *
 * Each is read from the operator's first store, and written back and output once,
 * at the end.
 */
#ifndef STREAMING_GROUP_TABLE_H
#define STREAMING_GROUP_TABLE_H

#include "operator/group_output.h"
#include "operator/scratch.h"

typedef struct GroupTable GroupTable;

/* "panes" is NULL, or a table in the same scratch that is left half of the share. */
extern GroupTable *group_table_create(GroupOutput *output, OperatorState *state, RecordType *key_type, Scratch *scratch,
									  const KeyTable *panes);

/* The rows start with their keys.  This voids the set's other live states. */
extern void group_table_add_rows(GroupTable *table, const Rows *rows);

/* Merges live states into the groups of their keys. */
extern void group_table_add_states(GroupTable *table, const Vector *key_columns, char **states, int count);

/* Has one group count as changed. */
extern void group_table_touch(GroupTable *table, const Vector *key_columns);

/* Frees memory if it must, which voids the set's other live states. */
extern void group_table_shed(GroupTable *table);

/* For an aggregate that is checked: brings the store up to date.  If it was not, this voids the set's other live states. */
extern void group_table_write_back(GroupTable *table);

/* Sets the live states of the keys that are listed in "added" from the store. */
extern void groups_load(AggregateSet *set, StateStore *store, const Records *keys, char **live, const uint16 *added, int count);

/* Saves and outputs all groups, and empties the table. */
extern void group_table_finish(GroupTable *table);

#endif
