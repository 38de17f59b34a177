/*
 * A dry run of aggregates, on copies of their groups.
 */
#ifndef STREAMING_AGGREGATE_CHECK_H
#define STREAMING_AGGREGATE_CHECK_H

#include "operator/group_output.h"

typedef struct AggregateCheck AggregateCheck;

extern AggregateCheck *aggregate_check_create(GroupOutput *output, RecordType *key_type);

/* The store must hold all that the groups have seen, and the set have no other live states.  As in input_check.h. */
extern ErrorData *aggregate_check_rows(AggregateCheck *check, StateStore *store, const Rows *rows);
extern ErrorData *aggregate_check_end(AggregateCheck *check, bool passed, RowConsumer *results);

/* Tries each row as a group of its own.  This voids the live states of the output's set. */
extern ErrorData *aggregate_check_rows_alone(GroupOutput *output, const Rows *rows);

#endif
