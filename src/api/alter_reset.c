/*
 * alter_query with a reset: a create_query that keeps the name, the id and the sink.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/lsyscache.h"

#include "api/alter.h"
#include "api/publication.h"
#include "catalog/batch_log.h"
#include "catalog/run.h"
#include "catalog/view.h"
#include "sink/empty.h"
#include "source/table_source.h"
#include "state/custody.h"
#include "worker/definition_plan.h"
#include "worker/options.h"
#include "worker/output_mode.h"

/* Nothing tells the rows of two queries apart. */
static void
refuse_shared_sink(const Definition *definition)
{
	ListCell *cell;

	foreach(cell, definition_list())
	{
		const Definition *other = lfirst(cell);

		if (other->query != definition->query && tables_overlap(definition->sink, other->sink))
			ereport(ERROR,
					errcode(ERRCODE_OBJECT_IN_USE),
					errmsg("cannot reset streaming query \"%s\", which shares its sink with \"%s\"", definition->name, other->name),
					errdetail("Emptying table \"%s\" would delete the rows of both.", get_rel_name(definition->sink)),
					errhint("In one transaction, truncate the table and reset each query that writes to it."));
	}
}

static void
warn_of_readers(const Definition *definition)
{
	ListCell *cell;

	foreach(cell, definition_list())
	{
		const Definition *reader = lfirst(cell);

		if (query_feeds_inserts(definition, reader))
			ereport(WARNING,
					errmsg("streaming query \"%s\" reads the sink of \"%s\"", reader->name, definition->name),
					errdetail("It keeps what it has made of the old rows, and takes those that are written again as new."),
					errhint("Reset it too."));
	}
}

/* Each of the SELECT's other tables becomes a retract source, as in streaming.materialize(). */
static void
add_retract_sources(Alteration *alteration)
{
	const SourceSpec *kept = alteration->specs;
	int nkept = alteration->nsources;

	alteration->specs = source_specs_retracting(alteration->query != NULL ? alteration->query : view_read(alteration->definition->view), &alteration->nsources);
	for (int i = 0; i < alteration->nsources; i++)
	{
		for (int j = 0; j < nkept; j++)
		{
			if (kept[j].relid == alteration->specs[i].relid)
				alteration->specs[i] = kept[j];
		}
	}
}

/* The old sources that a new SELECT still reads, or failing those, its one table. */
static void
keep_sources_that_are_read(Alteration *alteration)
{
	const Definition *definition = alteration->definition;
	List *tables = alteration->query != NULL ? plan_list_tables(alteration->query) : definition->sources;

	alteration->specs = table_sources_specs(definition->query, definition->sources);

	bool is_materialized = count_retracting(alteration->specs, list_length(definition->sources)) == list_length(definition->sources);

	for (int i = 0; i < list_length(definition->sources); i++)
	{
		if (list_member_oid(tables, alteration->specs[i].relid))
			alteration->specs[alteration->nsources++] = alteration->specs[i];
	}
	if (is_materialized)
		add_retract_sources(alteration);
	else if (alteration->nsources == 0)
		alteration->specs = source_specs_resolve(NULL, alteration->query, &alteration->nsources);
}

static void
empty_sink(const Definition *definition)
{
	if (!OidIsValid(definition->sink) || sink_table_is_empty(definition->sink))
		return;
	refuse_shared_sink(definition);
	sink_table_empty(definition->sink, "sink");
}

void
reset_query(Alteration *alteration)
{
	Definition *definition = alteration->definition;
	bool is_new = alteration_redefines(alteration) || alteration->mode != OUTPUT_DEFAULT;
	List *old_sources = definition->sources;
	PlanRequest request;
	QueryPlan *plan;

	if (alteration->specs == NULL)
		keep_sources_that_are_read(alteration);
	definition->sources = NIL;
	for (int i = 0; i < alteration->nsources; i++)
		definition->sources = lappend_oid(definition->sources, alteration->specs[i].relid);
	definition->time_zone = source_specs_time_zone(alteration->specs, alteration->nsources);
	definition->chose_mode &= alteration->mode == OUTPUT_DEFAULT;
	definition->moved_version = definition->first_batch = 0;
	definition->partial_groups = false;
	replace_select(definition, alteration->query);

	request = definition_plan_request(definition, alteration->specs, alteration->nsources, definition->vectorize);
	if (alteration->mode != OUTPUT_DEFAULT || (is_new && definition->chose_mode))
		request.mode = alteration->mode;
	plan = plan_anew(definition, &request);
	definition->output_mode = pstrdup(output_mode_name(plan->mode));
	definition_update(definition);
	CommandCounterIncrement();

	empty_sink(definition);

	/* A replaced view may have changed a maintained query's key, and with it the index that its sink needs. */
	if (OidIsValid(definition->sink) && (is_new || plan->retracts || plan->sink.columns->natts != list_length(view_read(definition->sink_view)->targetList)))
		sink_follow_plan(definition, NULL, plan);
	destination_check_command(definition, plan);
	warn_of_readers(definition);
	state_discard(definition->query, alteration->old_home.provider);
	batch_logs_delete(definition->query);
	run_delete(definition->query);

	table_sources_register_anew(definition->query, alteration->specs, plan->source_columns, alteration->nsources, OidIsValid(definition->rejects),
								options_parse(definition->options).shards);
	definition->fingerprint = plan_fingerprint(plan, table_sources_open(definition->query, definition->vectorize));
	if (is_new)
	{
		destination_check_links(definition);
		report_decisions(&request, plan);
	}
	if (list_difference_oid(definition->sources, old_sources) != NIL)
		publication_warn_of_new_tables(definition);
}
