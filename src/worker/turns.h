/*
 * Choosing the workers that give up their processes to queries that wait.
 */
#ifndef STREAMING_TURNS_H
#define STREAMING_TURNS_H

#include "runtime/slot.h"

typedef struct Demand
{
	int wanted;		   /* how many workers should leave */
	int leaving;	   /* how many processes are on their way out already */
	TimestampTz since; /* when the first in line began to wait; 0 if none does */
	bool urgent;	   /* a session or a scout is among those that wait */
} Demand;

/*
 * Asks workers to dismiss at least so many partition workers, if they have them.
 * Needs the slots' lock.  Returns how many can be counted on to go soon.
 */
extern int turns_recall_crews(List *running, int missing, TimestampTz now);

/*
 * Asks some of the running slots' workers to leave, and lets the others stay.
 * Needs the slots' lock.  Returns when the next turn ends.
 */
extern TimestampTz turns_arrange(List *running, const Demand *demand, TimestampTz now);

#endif
