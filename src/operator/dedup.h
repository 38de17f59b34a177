/*
 * DISTINCT and DISTINCT ON: passing on the first row of each key.
 */
#ifndef STREAMING_DEDUP_H
#define STREAMING_DEDUP_H

#include "operator/expiry.h"
#include "operator/input_check.h"

typedef struct DedupSpec
{
	TupleDesc key; /* the input's first columns */
	int width;
	TupleDesc input;
	Expiry lateness;
	Expiry expiry; /* of a key, from its first row */
	bool within_watermark;
} DedupSpec;

extern Operator *dedup_create(const DedupSpec *spec, RowConsumer *output);

/* It cannot fail, and serves only for its results. */
extern InputCheck *dedup_input_check(Operator *self);

#endif
