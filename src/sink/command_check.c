/*
 * What can be told of a foreach_batch command without running it.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "parser/parser.h"
#include "tcop/tcopprot.h"
#include "tcop/utility.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/tuplestore.h"

#include "sink/citus_input.h"
#include "sink/command.h"

/* A position in the command would otherwise be shown in the statement that calls us. */
static void
point_into_command(void *text)
{
	int position = geterrposition();

	if (position > 0)
	{
		errposition(0);
		internalerrposition(position);
		internalerrquery(text);
	}
	if (geterrcode() == ERRCODE_SYNTAX_ERROR)
		errhint("Give a whole command, such as \"INSERT INTO results SELECT * FROM batch\" or \"SELECT f(batch) FROM batch\".");
	errcontext("checking option \"foreach_batch\"");
}

static void
refuse_temporary(Oid relid)
{
	if (get_rel_persistence(relid) == RELPERSISTENCE_TEMP)
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("option \"foreach_batch\" cannot use temporary relation \"%s\"", get_rel_name(relid)),
				errdetail("It runs in a background worker, which cannot see this session's temporary objects."),
				errhint("Use an ordinary or an unlogged table."));
}

static void
check_relations(List *names)
{
	ListCell *cell;

	foreach(cell, names)
		refuse_temporary(RangeVarGetRelid(lfirst(cell), NoLock, false));
}

static void
check_utility(Node *statement)
{
	if (IsA(statement, TruncateStmt))
		check_relations(((TruncateStmt *) statement)->relations);
	else if (IsA(statement, LockStmt))
		check_relations(((LockStmt *) statement)->relations);
	else if (!IsA(statement, CallStmt) && !IsA(statement, NotifyStmt))
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("option \"foreach_batch\" cannot run %s", CreateCommandName(statement)),
				errdetail("It runs SELECT, INSERT, UPDATE, DELETE, MERGE, CALL, NOTIFY, TRUNCATE and LOCK, inside the batch's transaction."),
				errhint("Put other work in a function, and pass it what it needs: \"SELECT f($1, jsonb_agg(batch)) FROM batch\"."));
}

/* Starting the executor as EXPLAIN does checks the rights, and the index for an ON CONFLICT. */
static void
check_plan(Query *query, const char *text, QueryEnvironment *environment)
{
	PlannedStmt *plan = pg_plan_query(query, text, 0, NULL);
	QueryDesc *run = CreateQueryDesc(plan, text, GetActiveSnapshot(), InvalidSnapshot, None_Receiver, NULL, environment, 0);
	ListCell *cell;

	foreach(cell, plan->relationOids)
		refuse_temporary(lfirst_oid(cell));
	ExecutorStart(run, EXEC_FLAG_EXPLAIN_ONLY);
	ExecutorEnd(run);
	FreeQueryDesc(run);
}

static void
check_statement(RawStmt *statement, const char *text, QueryEnvironment *environment)
{
	Oid batch_id_type = INT8OID;
	ListCell *cell;

	foreach(cell, pg_analyze_and_rewrite_fixedparams(statement, text, &batch_id_type, 1, environment))
	{
		Query *query = lfirst(cell);

		if (query->commandType == CMD_UTILITY)
			check_utility(query->utilityStmt);
		else
			check_plan(query, text, environment);
	}
}

void
sink_command_check(const SinkCommand *command)
{
	ErrorContextCallback context = {.previous = error_context_stack, .callback = point_into_command, .arg = unconstify(char *, command->text)};
	QueryEnvironment *environment = create_queryEnv();
	List *inputs = sink_command_inputs(command);
	List *statements;
	ListCell *cell;

	error_context_stack = &context;
	statements = raw_parser(command->text, RAW_PARSE_DEFAULT);
	if (statements == NIL)
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("option \"foreach_batch\" has no command"),
				errhint("Give one such as \"INSERT INTO results SELECT $1, * FROM batch\"."));

	char *adapted = citus_input_adapt(command->text, inputs);

	if (adapted != NULL)
	{
		context.arg = adapted;
		statements = raw_parser(adapted, RAW_PARSE_DEFAULT);
	}
	foreach(cell, inputs)
		register_ENR(environment, lfirst(cell));
	foreach(cell, statements)
		check_statement(lfirst(cell), context.arg, environment);
	foreach(cell, inputs)
		tuplestore_end(((EphemeralNamedRelation) lfirst(cell))->reldata);
	error_context_stack = context.previous;
}

/* Raises no error for a name that has gone, or that its user may no longer look up. */
static List *
add_target(List *relids, const RangeVar *name)
{
	Oid relid = name->schemaname != NULL ? get_relname_relid(name->relname, get_namespace_oid(name->schemaname, true)) :
										   RelnameGetRelid(name->relname);

	return OidIsValid(relid) ? lappend_oid(relids, relid) : relids;
}

WithClause *
statement_with_clause(const Node *statement)
{
	switch (nodeTag(statement))
	{
		case T_SelectStmt:
			return ((const SelectStmt *) statement)->withClause;
		case T_InsertStmt:
			return ((const InsertStmt *) statement)->withClause;
		case T_UpdateStmt:
			return ((const UpdateStmt *) statement)->withClause;
		case T_DeleteStmt:
			return ((const DeleteStmt *) statement)->withClause;
		case T_MergeStmt:
			return ((const MergeStmt *) statement)->withClause;
		default:
			return NULL;
	}
}

static List *
add_targets(List *relids, const Node *statement)
{
	const WithClause *with = statement_with_clause(statement);
	ListCell *cell;

	check_stack_depth();
	if (IsA(statement, InsertStmt))
		relids = add_target(relids, ((const InsertStmt *) statement)->relation);
	foreach(cell, IsA(statement, MergeStmt) ? ((const MergeStmt *) statement)->mergeWhenClauses : NIL)
	{
		if (lfirst_node(MergeWhenClause, cell)->commandType == CMD_INSERT)
			relids = add_target(relids, ((const MergeStmt *) statement)->relation);
	}
	foreach(cell, with != NULL ? with->ctes : NIL)
		relids = add_targets(relids, lfirst_node(CommonTableExpr, cell)->ctequery);
	return relids;
}

List *
sink_command_targets(const char *text)
{
	List *relids = NIL;
	ListCell *cell;

	foreach(cell, raw_parser(text, RAW_PARSE_DEFAULT))
		relids = add_targets(relids, lfirst_node(RawStmt, cell)->stmt);
	return relids;
}
