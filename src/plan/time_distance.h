/*
 * Reading from a join's conditions how far apart two times can be.
 */
#ifndef STREAMING_TIME_DISTANCE_H
#define STREAMING_TIME_DISTANCE_H

#include "nodes/primnodes.h"

/* "later" is at most "distance" after "earlier"; the distance may be negative. */
typedef struct TimeDistance
{
	Node *earlier;
	Node *later;
	int64 distance;
	bool inclusive; /* written with <= or >= */
} TimeDistance;

/* What a condition implies, as TimeDistance pointers.  It cannot hold where one of their times is NULL. */
extern List *time_distances_of(Node *condition);

#endif
