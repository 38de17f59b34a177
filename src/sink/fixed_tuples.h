/*
 * Heap tuples for whole vectors, where all rows have one layout: columns that
 * are passed by value, and no NULL.  The tuples are made once, and then only
 * their values are overwritten, a column at a time.
 */
#ifndef STREAMING_SINK_FIXED_TUPLES_H
#define STREAMING_SINK_FIXED_TUPLES_H

#include "executor/tuptable.h"

#include "sink/target.h"

typedef struct FixedTuples FixedTuples;

/* In the target's context.  NULL if the table has another layout, or a constraint that such rows could break. */
extern FixedTuples *fixed_tuples_create(const SinkTarget *target, Relation table);

/* A slot for each row, valid until the next call; NULL if a value is NULL.  The rows have the target's types. */
extern TupleTableSlot **fixed_tuples_fill(FixedTuples *tuples, const Rows *rows);

#endif
