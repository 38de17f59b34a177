/*
 * A join of weighted rows.  Its inputs and its output are laid out as in join.h,
 * but it ignores times, and gives values only for the columns that are read.
 */
#ifndef STREAMING_WEIGHTED_JOIN_H
#define STREAMING_WEIGHTED_JOIN_H

#include "operator/join.h"

/* "inputs" describes each side's rows, and "columns" the output. */
extern Operator *weighted_join_create(const JoinSpec *spec, const TupleDesc *inputs, TupleDesc columns, RowConsumer *output);
extern RowConsumer *weighted_join_input(Operator *join, int side);

#endif
