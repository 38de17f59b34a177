/*
 * streaming.create_query() and streaming.materialize().
 *
 * Writers are locked out from the moment the sources are registered, so all
 * that can be checked or built without that comes first.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"

#include "api/arguments.h"
#include "api/citus_guard.h"
#include "api/create.h"
#include "api/publication.h"
#include "api/rejects.h"
#include "capture/restore.h"
#include "catalog/run.h"
#include "catalog/view.h"
#include "runtime/compat.h"
#include "runtime/owner.h"
#include "runtime/query_lock.h"
#include "runtime/settings.h"
#include "source/table_source.h"
#include "worker/batch_trigger.h"
#include "worker/control.h"
#include "worker/options.h"
#include "worker/output_mode.h"
#include "worker/rights.h"

#define MAX_NAME_BYTES 1000

enum
{
	ARG_NAME,
	ARG_QUERY,
	ARG_SOURCES,
	ARG_OUTPUT_MODE,
	ARG_SINK,
	ARG_TRIGGER,
	ARG_OPTIONS,
	ARG_START,
	ARG_IF_NOT_EXISTS,
	ARGS
};

SQL_FUNCTION(streaming_create_query);
SQL_FUNCTION(streaming_materialize);

static char *
optional_text(FunctionCallInfo fcinfo, int position)
{
	return PG_ARGISNULL(position) ? NULL : text_to_cstring(PG_GETARG_TEXT_PP(position));
}

Definition *
query_claim_name(const char *name, bool if_not_exists)
{
	Definition *existing;

	if (name[0] == '\0')
		ereport(ERROR,
				errcode(ERRCODE_INVALID_NAME),
				errmsg("name of a streaming query must not be empty"));
	if (strlen(name) > MAX_NAME_BYTES)
		ereport(ERROR,
				errcode(ERRCODE_NAME_TOO_LONG),
				errmsg("name of a streaming query must be at most %d bytes long", MAX_NAME_BYTES));

	query_lock_name(name);
	existing = definition_find(name);
	if (existing != NULL && !if_not_exists)
		ereport(ERROR,
				errcode(ERRCODE_DUPLICATE_OBJECT),
				errmsg("streaming query \"%s\" already exists", name),
				errhint("Drop it with streaming.%s(), or pass if_not_exists => true.",
						citus_guard_owns_name(name) ? "citus_drop_query" : "drop_query"));
	if (existing != NULL)
		ereport(NOTICE,
				errcode(ERRCODE_DUPLICATE_OBJECT),
				errmsg("streaming query \"%s\" already exists, skipping", name));
	return existing;
}

void
report_decisions(const PlanRequest *request, const QueryPlan *plan)
{
	ListCell *cell;

	if (request->mode == OUTPUT_DEFAULT)
		ereport(NOTICE, errmsg("streaming query \"%s\" uses %s mode", request->name, output_mode_name(plan->mode)));
	foreach(cell, plan->warnings)
	{
		PlanWarning *warning = lfirst(cell);

		ereport(WARNING,
				errmsg_internal("%s", warning->message),
				warning->detail ? errdetail_internal("%s", warning->detail) : 0,
				warning->hint ? errhint("%s", warning->hint) : 0);
	}
}

static void
store_query(Definition *definition, const PlanRequest *request, const QueryPlan *plan, const char *sink)
{
	definition->query = definition_next_number();
	query_lock_acquire(definition->query);
	definition->id = uuid_random();
	definition->output_mode = pstrdup(output_mode_name(plan->mode));
	definition->chose_mode = request->mode == OUTPUT_DEFAULT;
	definition->settings = owner_settings_capture();
	for (int i = 0; i < request->nsources; i++)
		definition->sources = lappend_oid(definition->sources, request->sources[i].relid);

	definition->view = view_create(psprintf("query_%d", definition->query), request->query);
	destination_create(definition, sink, &plan->sink);
	rejects_table_set(definition, rejects_table_name(options_parse(definition->options).rejects));
	destination_check_command(definition, plan);
	destination_warn_of_repeats(definition, request);
	definition->row_secured = rights_row_secured_tables(definition, request);
	rights_check(definition, request);
	table_sources_register(definition->query, request->sources, plan->source_columns, request->nsources, OidIsValid(definition->rejects),
						   options_parse(definition->options).shards);
	CommandCounterIncrement();

	/* With sources and sink locked, a query that would link to them has committed, or waits. */
	destination_check_links(definition);
	definition->fingerprint = plan_fingerprint(plan, table_sources_open(definition->query, request->vectorize));
	definition_insert(definition);
	table_sources_limit_backlog(definition->query, options_parse(definition->options).max_backlog_bytes);
	CommandCounterIncrement();
}

static Datum
create_query(FunctionCallInfo fcinfo, bool materializes)
{
	Definition definition = {.format = DEFINITION_FORMAT, .name = argument_text(fcinfo, ARG_NAME, "name"), .vectorize = setting_vectorize};
	PlanRequest request = {.name = definition.name, .vectorize = setting_vectorize, .native_aggregates = setting_vectorize};
	const char *text = argument_text(fcinfo, ARG_QUERY, "query");
	const char *mode = optional_text(fcinfo, ARG_OUTPUT_MODE);
	const char *trigger = optional_text(fcinfo, ARG_TRIGGER);
	bool start = DatumGetBool(argument_required(fcinfo, ARG_START, "start"));
	Definition *existing;
	QueryOptions options;
	QueryPlan *plan;

	require_writable(materializes ? "materialize" : "create_query");
	slots_require();
	restore_require_finished();
	existing = query_claim_name(definition.name, DatumGetBool(argument_required(fcinfo, ARG_IF_NOT_EXISTS, "if_not_exists")));
	if (existing != NULL)
		PG_RETURN_DATUM(uuid_datum(&existing->id));

	definition.trigger = batch_trigger_format(batch_trigger_parse(trigger != NULL ? trigger : "on_commit"));
	definition.options = DatumGetJsonbP(PG_ARGISNULL(ARG_OPTIONS) ? DirectFunctionCall1(jsonb_in, CStringGetDatum("{}")) :
																	PG_GETARG_DATUM(ARG_OPTIONS));
	definition.options = options_merge(NULL, definition.options);
	options = options_parse(definition.options);
	state_provider_load(options.provider);
	request.dedup_within_watermark = options.dedup_within_watermark;
	request.state_ttl = options.state_ttl;
	request.watermark_column = options.watermark_column;
	request.refill = options.foreach_batch != NULL;
	request.mode = mode != NULL ? output_mode_parse(mode) : OUTPUT_DEFAULT;
	request.query = select_parse(text);
	select_check(request.query);
	if (materializes)
		request.sources = source_specs_retracting(request.query, &request.nsources);
	else
		request.sources = source_specs_resolve(PG_ARGISNULL(ARG_SOURCES) ? NULL : PG_GETARG_ARRAYTYPE_P(ARG_SOURCES),
											   request.query, &request.nsources);
	definition.time_zone = source_specs_time_zone(request.sources, request.nsources);

	plan = plan_query(&request);
	if (plan->maintains)
	{
		request.skip_errors = options.skip_errors;
		request.keeps_rejects = options.rejects != NULL;
		plan_check_maintained(&request);
	}
	else if (plan->retracts && options.skip_errors)
		ereport(NOTICE,
				errmsg("streaming query \"%s\" skips only the rows that fail before they reach state", request.name),
				errdetail("It takes rows back, and a later step could not skip a row both when it comes and when it goes."));
	provider_check_plan(options.provider, plan);
	store_query(&definition, &request, plan, optional_text(fcinfo, ARG_SINK));
	report_decisions(&request, plan);
	publication_warn_of_new_tables(&definition);

	if (start)
	{
		pg_uuid_t start_id = uuid_random();

		run_request_start(definition.query, &start_id);
		control_launch(&definition, WARNING);
	}
	PG_RETURN_DATUM(uuid_datum(&definition.id));
}

Datum
streaming_create_query(PG_FUNCTION_ARGS)
{
	return create_query(fcinfo, false);
}

/* Its arguments are those of create_query, less the sources and the output mode. */
Datum
streaming_materialize(PG_FUNCTION_ARGS)
{
	LOCAL_FCINFO(call, ARGS);
	int given = 0;

	InitFunctionCallInfoData(*call, fcinfo->flinfo, ARGS, PG_GET_COLLATION(), NULL, NULL);
	for (int i = 0; i < ARGS; i++)
		call->args[i] = i == ARG_SOURCES || i == ARG_OUTPUT_MODE ? (NullableDatum){.isnull = true} : fcinfo->args[given++];
	return create_query(call, true);
}
