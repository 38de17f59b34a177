/*
 * Stands in for the extension's tables and settings, which the fuzzers' database lacks.
 */
#include "postgres.h"

#include "catalog/renames.h"
#include "catalog/table.h"
#include "state/allowance.h"

int64
generation_current(void)
{
	return 1;
}

/* Nothing has been renamed. */
bool
rename_follow(Oid type, int64 generation, uint32 member, NameData *name)
{
	return true;
}

void
state_memory_reserve(int64 bytes)
{
}

Oid
catalog_schema(void)
{
	return InvalidOid;
}
