/*
 * Parsing the SELECT of a streaming query.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "parser/analyze.h"
#include "parser/parse_relation.h"
#include "parser/parser.h"
#include "tcop/utility.h"

#include "api/create.h"
#include "api/dialect_hint.h"
#include "api/window_hint.h"

/* A position in the SELECT would otherwise be shown in the statement that calls us. */
static void
point_into_text(void *text)
{
	int position = geterrposition();

	if (position > 0)
	{
		errposition(0);
		internalerrposition(position);
		internalerrquery(text);
	}
}

static void
report_not_select(const char *detail)
{
	ereport(ERROR,
			errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
			errmsg("a streaming query must be one SELECT statement"),
			errdetail_internal("%s", detail),
			errhint("Give just the SELECT. Its results go to the table named by \"sink\"."));
}

static RawStmt *
parse_one_select(const char *text)
{
	List *statements = raw_parser(text, RAW_PARSE_DEFAULT);

	if (list_length(statements) != 1)
		report_not_select(psprintf("The text has %d statements.", list_length(statements)));

	RawStmt *statement = linitial(statements);

	if (!IsA(statement->stmt, SelectStmt))
		report_not_select(psprintf("The statement is %s.", CreateCommandName(statement->stmt)));
	return statement;
}

static Query *
analyze_with_hints(const char *text)
{
	MemoryContext context = CurrentMemoryContext;
	RawStmt *volatile statement = NULL;
	Query *volatile query = NULL;

	PG_TRY();
	{
		statement = parse_one_select(text);
		query = parse_analyze_fixedparams(statement, text, NULL, 0, NULL);
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(context);

		ErrorData *error = CopyErrorData();
		char *hint = statement != NULL ? window_hint(error, statement) : NULL;

		if (hint == NULL)
			hint = dialect_hint(error);
		FlushErrorState();
		if (hint != NULL)
			error->hint = hint;
		ReThrowError(error);
	}
	PG_END_TRY();
	return query;
}

Query *
select_parse(const char *text)
{
	ErrorContextCallback context = {.previous = error_context_stack, .callback = point_into_text, .arg = unconstify(char *, text)};

	error_context_stack = &context;

	Query *query = analyze_with_hints(text);

	if (query->commandType != CMD_SELECT)
		report_not_select("The statement is SELECT INTO.");
	error_context_stack = context.previous;
	return query;
}

static bool
locks_rows(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return ((Query *) node)->rowMarks != NIL || query_tree_walker((Query *) node, locks_rows, context, 0);
	return expression_tree_walker(node, locks_rows, context);
}

static void
check_column_names(List *targets)
{
	for (int i = 0; i < list_length(targets); i++)
	{
		TargetEntry *entry = list_nth(targets, i);

		for (int j = 0; j < i && !entry->resjunk; j++)
		{
			TargetEntry *earlier = list_nth(targets, j);

			if (!earlier->resjunk && strcmp(earlier->resname, entry->resname) == 0)
				ereport(ERROR,
						errcode(ERRCODE_DUPLICATE_COLUMN),
						errmsg("column \"%s\" specified more than once", entry->resname),
						errdetail("Each column of the query becomes a column of its sink."),
						errhint("Give them different names with AS."));
		}
	}
}

void
select_check(Query *query)
{
	if (query->hasModifyingCTE)
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a streaming query cannot have INSERT, UPDATE or DELETE in WITH"),
				errhint("To act on its results, put a trigger on the sink."));
	if (locks_rows((Node *) query, NULL))
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a streaming query cannot lock rows"),
				errhint("Remove FOR UPDATE or FOR SHARE."));
	if (isQueryUsingTempRelation(query))
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a streaming query cannot read a temporary table or view"),
				errdetail("It runs in a background worker, which cannot see this session's temporary objects."),
				errhint("Use an ordinary or an unlogged table."));
	check_column_names(query->targetList);
}
