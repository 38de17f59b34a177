/*
 * The list of state providers.
 */
#include "postgres.h"

#include "catalog/state_pieces.h"
#include "state/memory.h"

static const StateProvider *const providers[] = {&memory_state_provider};

const StateProvider *
state_provider_find(const char *name)
{
	for (size_t i = 0; i < lengthof(providers); i++)
	{
		if (pg_strcasecmp(providers[i]->name, name) == 0)
			return providers[i];
	}
	return NULL;
}

void
state_drop_query(int32 query)
{
	state_pieces_delete_query(query);
}
