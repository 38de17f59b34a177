/*
 * LIMIT and OFFSET, counted across batches.
 */
#ifndef STREAMING_LIMIT_H
#define STREAMING_LIMIT_H

#include "operator/input_check.h"
#include "operator/operator.h"

/* Passes on the rows numbered from "first" up to, but without, "end". */
extern Operator *limit_create(int64 first, int64 end, int width, RowConsumer *output);

/* It cannot fail, and serves only for its results. */
extern InputCheck *limit_input_check(Operator *self);

#endif
