/*
 * Turning rows that replace each other by key into weighted ones.
 *
 * Input rows start with their key.  The last row of each key is stored, and is
 * taken back, byte for byte, when another comes.
 */
#ifndef STREAMING_RETRACTOR_H
#define STREAMING_RETRACTOR_H

#include "operator/expiry.h"

typedef struct RetractorSpec
{
	TupleDesc columns;
	int nkeys;
	Expiry expiry;	 /* of a key, which then gets no more rows; its last is not taken back */
	bool loses_keys; /* if not, a batch gives a key at most one row; if so, a vector does */
} RetractorSpec;

extern Operator *retractor_create(const RetractorSpec *spec, RowConsumer *output);

/* With "loses_keys": takes keys that have no row until their next one. */
extern RowConsumer *retractor_removals(Operator *self);

#endif
