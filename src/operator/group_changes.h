/*
 * What a group of weighted rows has besides its aggregates' states, and how a
 * change to it is output: the old row is taken back, and the new one added.
 *
 * A live group is the set's live state, followed by group_changes_size() bytes.
 * Both start as zeroes, and last until the set is reset.
 */
#ifndef STREAMING_GROUP_CHANGES_H
#define STREAMING_GROUP_CHANGES_H

#include "operator/aggregate.h"
#include "operator/kept.h"

typedef struct GroupChanges GroupChanges;

typedef struct WeightedAggregates
{
	List *in_set; /* Aggref nodes */
	List *others; /* those that keep their inputs */
	int *places;  /* of each of the output's aggregates, among both lists in a row */
	TupleDesc output;
	bool by_session; /* see session_rows.h; its stores follow the first */
	bool use_native; /* for the others */

	/* Made with the operator. */
	KeptAggregates *kept; /* NULL if there are no others */
	GroupChanges *changes;
} WeightedAggregates;

/* Completes spec->weighted. */
extern void group_changes_init(const AggregateSpec *spec, OperatorState *state, RowConsumer *output);
extern Size group_changes_size(void);

/* Sets live groups from the values of their entries; those without one have NULL data. */
extern void group_changes_load(GroupChanges *changes, char **live, const Bytes *stored, int count);

/* Adds row i, whose key is keys[i], to the group live[i]. */
extern void group_changes_add(GroupChanges *changes, char **live, const Bytes *keys, const Rows *rows);

/* Stores groups that will be loaded again in this batch. */
extern void group_changes_put_aside(GroupChanges *changes, const Records *keys, char **live);

/* Stores or removes groups that have all their rows, and outputs how the batch changed them. */
extern void group_changes_output(GroupChanges *changes, const Records *keys, char **live);

/* For read_state: the keys of the entries, their counts of rows, then the set's results.  Valid until the next call. */
extern void group_changes_show(GroupChanges *changes, const StateEntries *entries, Vector *columns);

#endif
