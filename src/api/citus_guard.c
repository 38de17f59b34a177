/*
 * What the functions for one server do with a query of citus_create_query.
 */
#include "postgres.h"

#include "api/citus_guard.h"
#include "catalog/citus.h"
#include "worker/options.h"

bool
citus_guard_is_record(const Definition *definition)
{
	return citus_is_loaded() && options_in_cluster(definition->options) && citus_this_node() == 0 &&
		   citus_manages(linitial_oid(definition->sources));
}

static const Definition *
record_named(const char *name)
{
	const Definition *definition = citus_is_loaded() ? definition_find(name) : NULL;

	return definition != NULL && citus_guard_is_record(definition) ? definition : NULL;
}

/* The name is that of streaming.citus_node_query(). */
static const Definition *
record_of(const char *name)
{
	return record_named(psprintf("%s@shards", name));
}

/* With two stages, the sink is the merge's. */
static bool
has_merge(const Definition *record)
{
	return !OidIsValid(record->sink);
}

bool
citus_guard_owns_name(const char *name)
{
	return record_of(name) != NULL || record_named(name) != NULL;
}

void
citus_guard_missing_query(const char *name)
{
	const Definition *record = record_of(name);

	if (record == NULL)
		return;
	if (has_merge(record))
		ereport(ERROR,
				errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("streaming query \"%s\" has lost its merging query", name),
				errhint("Start over with streaming.citus_reset_query(), or remove it with streaming.citus_drop_query()."));
	ereport(ERROR,
			errcode(ERRCODE_WRONG_OBJECT_TYPE),
			errmsg("streaming query \"%s\" runs on the nodes of a Citus cluster", name),
			errhint("Use the functions that begin with \"citus_\", such as streaming.citus_stop_query(). On each node, its share is called \"%s\".",
					record->name));
}

void
citus_guard_merge(const Definition *definition, const char *action, const char *function)
{
	const Definition *record = record_of(definition->name);

	/* Any role can make a query that looks like a record. */
	if (record != NULL && has_merge(record) && definition_owner(record) == definition_owner(definition))
		ereport(ERROR,
				errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
				errmsg("cannot %s streaming query \"%s\" on the coordinator alone", action, definition->name),
				errdetail("It merges the results of the nodes of a Citus cluster."),
				errhint("Use streaming.%s().", function));
}
