/*
 * The operator for GROUP BY, as its two files share it.
 */
#ifndef STREAMING_OPERATOR_AGGREGATE_STATE_H
#define STREAMING_OPERATOR_AGGREGATE_STATE_H

#include "operator/aggregate_check.h"
#include "operator/distinct_inputs.h"
#include "operator/group_changes.h"
#include "operator/group_table.h"
#include "operator/late.h"
#include "operator/session_rows.h"
#include "operator/stateful.h"
#include "vector/key_grid.h"

typedef struct AggregateOperator
{
	Operator base;
	AggregateSpec spec;
	RecordType *key_type;
	Scratch *scratch;
	GroupTable *groups;
	KeptAggregates *kept;
	SessionRows *sessions;
	RowConsumer in_sessions;
	RowConsumer state_input;
	Carry timely_states;
	KeyTable *panes; /* the payload is a live state, then a count of rows */
	KeyGrid *pane_grid;
	Timestamp late_watermark;
	LateRows late;
	Carry timely;
	Rows *pane_keys;
	Carry window_keys;
	Rows set_rows; /* the input as one grouping set sees it */
	Vector all_null;
	Vector set_number;
	DistinctInputs *distinct;
	GroupOutput output;
	InputCheck check;
	AggregateCheck *trial_groups;
} AggregateOperator;

/* aggregate.c: makes live states of the stored ones that other processes have sent. */
extern void aggregate_load_states(AggregateOperator *aggregate, const Rows *states, char **live);

/* aggregate_panes.c */
extern void add_to_panes(AggregateOperator *aggregate, const Rows *rows);
extern void merge_into_panes(AggregateOperator *aggregate, const Rows *states);
extern void fold_panes(AggregateOperator *aggregate);
extern int select_late_for_panes(const LateRows *late, const Rows *rows, uint16 *selected);

#endif
