/*
 * Heap tuples for whole vectors that hold no NULL, formed a column at a time.
 */
#ifndef STREAMING_SINK_VECTOR_TUPLES_H
#define STREAMING_SINK_VECTOR_TUPLES_H

#include "executor/tuptable.h"

#include "sink/target.h"

typedef struct VectorTuples VectorTuples;

/* In the target's context.  NULL if the table has other columns, or a constraint that such rows could break. */
extern VectorTuples *vector_tuples_create(const SinkTarget *target, Relation table);

/* A slot for each row, valid until the next call; NULL if a value is NULL or the rows are too wide.  They have the target's types. */
extern TupleTableSlot **vector_tuples_fill(VectorTuples *tuples, const Rows *rows);

#endif
