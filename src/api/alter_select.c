/*
 * Changing a query's SELECT or sources, and keeping its state: the old and the new
 * plan are compared.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"

#include "api/alter.h"
#include "catalog/give_up.h"
#include "catalog/view.h"
#include "source/table_source.h"
#include "worker/checkpoint.h"
#include "worker/definition_plan.h"
#include "worker/options.h"
#include "worker/rights.h"

void
replace_select(Definition *definition, Query *query)
{
	if (query == NULL)
		return;
	relation_drop_if_exists(definition->view);
	definition->view = view_create(psprintf("query_%d", definition->query), query);
}

/* Also accepts the row security that now applies. */
QueryPlan *
plan_anew(Definition *definition, const PlanRequest *request)
{
	QueryPlan *plan;

	for (int i = 0; i < request->nsources; i++)
		table_source_check(request->sources[i].relid);
	plan = plan_query(request);
	provider_check_plan(options_provider(definition->options), plan);
	definition->row_secured = rights_row_secured_tables(definition, request);
	rights_check(definition, request);
	return plan;
}

static const char *
tables_text(List *relids)
{
	StringInfoData text;
	ListCell *cell;

	initStringInfo(&text);
	foreach(cell, relids)
		appendStringInfo(&text, "%s%s", text.len > 0 ? ", " : "", relation_qualified_name(lfirst_oid(cell)));
	return relids != NIL ? text.data : "none of them";
}

static const char *
event_time_of(const SourceSpec *spec)
{
	if (spec->event_time == NULL)
		return "none";
	return deparse_expression((Node *) spec->event_time, deparse_context_for(get_rel_name(spec->relid), spec->relid), false, false);
}

/* The sources as they are to be, in the order that the offsets have. */
static SourceSpec *
same_sources(const Alteration *alteration)
{
	const Definition *definition = alteration->definition;
	SourceSpec *specs = table_sources_specs(definition->query, definition->sources);
	List *given = NIL;

	for (int i = 0; i < alteration->nsources; i++)
		given = lappend_oid(given, alteration->specs[i].relid);
	if (alteration->specs == NULL)
		given = list_difference_oid(definition->sources, list_difference_oid(definition->sources, plan_list_tables(alteration->query)));
	if (list_length(given) != list_length(definition->sources) || list_difference_oid(given, definition->sources) != NIL)
		refuse_without_reset(definition->name, "the set of sources", psprintf("Old: %s. New: %s.", tables_text(definition->sources), tables_text(given)));

	for (int i = 0; i < alteration->nsources; i++)
	{
		const SourceSpec *spec = &alteration->specs[i];
		SourceSpec *old = specs;

		while (old->relid != spec->relid)
			old++;
		if (old->retracts != spec->retracts)
			refuse_without_reset(definition->name, "the kind of a source",
								 psprintf("Source: %s. Old: %s. New: %s.", relation_qualified_name(spec->relid),
										  old->retracts ? "retract" : "inserts", spec->retracts ? "retract" : "inserts"));
		/* More likely forgotten than meant, so do not lead with a reset. */
		if (old->event_time != NULL && spec->event_time == NULL)
			ereport(ERROR,
					errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("cannot change the event time of streaming query \"%s\" without a reset", definition->name),
					errdetail("Source: %s. Old: %s. New: none.", relation_qualified_name(spec->relid), event_time_of(old)),
					errhint("A source's settings are all replaced, so repeat its event_time and delay. To remove them, pass reset => true, which empties the state and the sink."));
		if (!equal(old->event_time, spec->event_time))
			refuse_without_reset(definition->name, "the event time",
								 psprintf("Source: %s. Old: %s. New: %s.", relation_qualified_name(spec->relid), event_time_of(old), event_time_of(spec)));
		*old = *spec;
	}
	return specs;
}

static void
name_old_select(void *name)
{
	errcontext("planning the present SELECT of streaming query \"%s\", whose state is to be kept", (const char *) name);
}

QueryPlan *
present_plan(const Definition *definition)
{
	ErrorContextCallback context = {error_context_stack, name_old_select, definition->name};
	QueryPlan *plan;

	error_context_stack = &context;
	plan = definition_plan(definition, table_sources_open(definition->query, false), false);
	error_context_stack = context.previous;
	return plan;
}

static void
tell_of_added_aggregates(const Heritage *heritage)
{
	ListCell *cell;

	foreach(cell, heritage->added_aggregates)
		ereport(NOTICE,
				errmsg("%s is NULL for the groups that are already there, and stays so", (const char *) lfirst(cell)),
				errhint("To have it for all groups, start over with reset => true."));
}

/* For a query that takes rows back, whose fingerprint covers all but the names. */
static bool
keeps_select(const Definition *definition, const QueryPlan *before, const QueryPlan *after)
{
	TupleDesc columns = before->sink.columns;
	bool same = columns->natts == after->sink.columns->natts;

	for (int i = 0; same && i < columns->natts; i++)
		same = namestrcmp(&TupleDescAttr(columns, i)->attname, NameStr(TupleDescAttr(after->sink.columns, i)->attname)) == 0;
	for (int i = 0; same && i < list_length(definition->sources); i++)
		same = bms_equal(before->source_columns[i], after->source_columns[i]);
	return same && strcmp(plan_fingerprint(after, table_sources_open(definition->query, false)), definition->fingerprint) == 0;
}

/* The snapshot shows the last batch. */
void
redefine_query(const Alteration *alteration)
{
	Definition *definition = alteration->definition;
	int nsources = list_length(definition->sources);
	SourceSpec *specs = same_sources(alteration);
	Checkpoint last;

	give_up_check(definition->query);

	QueryPlan *before = present_plan(definition);
	int64 next_batch = checkpoint_read(definition->query, nsources, &last) ? last.commit.batch_id + 1 : 0;

	/* A new SELECT could show all that the state holds. */
	if (alteration->query != NULL && next_batch > 0 && before->states != NIL)
		rights_check_state(definition, alteration->caller);
	replace_select(definition, alteration->query);

	PlanRequest request = definition_plan_request(definition, specs, nsources, false);
	QueryPlan *after = plan_anew(definition, &request);

	if ((before->retracts || after->retracts) && !keeps_select(definition, before, after))
		refuse_without_reset(definition->name, "the SELECT",
							 psprintf("%s a row is taken back by computing it again, so even a filter must stay as it is.",
									  after->maintains ? "With a retract source" : "Where an operator reads results that update,"));

	Heritage heritage = after->retracts ? (Heritage){.is_unchanged = true} : plan_inherit(before, after);
	bool has_new_select = alteration->query != NULL && !after->retracts;

	if (has_new_select)
		definition->first_batch = next_batch;
	if (has_new_select && OidIsValid(definition->sink))
		sink_follow_plan(definition, before, after);
	destination_check_command(definition, after);
	state_follow_plan(definition, alteration->old_home, before, after, &heritage);

	/* Nothing is left of a batch that did not commit, unless its command has acted outside the database. */
	if (OidIsValid(definition->sink))
		batch_logs_trim(definition->query, next_batch, next_batch + 1);
	table_sources_alter(definition->query, specs, after->source_columns, OidIsValid(definition->rejects), next_batch > 0 ? last.offsets.end.positions : NULL);
	definition->fingerprint = plan_fingerprint(after, table_sources_open(definition->query, false));
	if (next_batch > 0 && heritage.added_aggregates != NIL)
	{
		definition->partial_groups = true;
		tell_of_added_aggregates(&heritage);
	}
}
