/*
 * What a SELECT must not depend on if other servers are to run it.
 */
#ifndef STREAMING_SCALE_PORTABLE_H
#define STREAMING_SCALE_PORTABLE_H

#include "nodes/parsenodes.h"

typedef struct Unportable
{
	const char *reason; /* NULL if there is none */
	const char *hint;
} Unportable;

/* A function or value of the node's SELECT that could depend on the node. */
extern Unportable find_unportable(Query *node);

#endif
