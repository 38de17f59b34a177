/*
 * Which member of the crew holds each partition of the query's state.
 */
#include "postgres.h"

#include "runtime/crew.h"
#include "state/allowance.h"
#include "state/remote/holders.h"

int state_holders = 1;

/* Of the crew to which the state was given. */
static uint64 generation;

void
holders_set(int count)
{
	generation = crew_generation();
	if (count == state_holders)
		return;
	state_holders = count;
	state_allowance_refresh();
}

bool
holders_are_workers(void)
{
	return crew_member() == CREW_LEADER && state_holders > 1 && generation == crew_generation();
}

/* It waits for each, since a provider's directory must never have two users. */
void
holders_recall(void)
{
	StringInfoData reply;

	initStringInfo(&reply);
	for (int member = CREW_LEADER + 1; member < state_holders && holders_are_workers(); member++)
		crew_call(member, CREW_STATE, NULL, 0, &reply);
	pfree(reply.data);
	holders_set(1);
}
