/*
 * Hints for a window function that is called with the wrong arguments.
 *
 * The parser tells an argument's type only in its message, as part of a
 * signature, which is the same in every language.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "nodes/nodeFuncs.h"
#include "parser/scansup.h"
#include "pgtime.h"
#include "utils/builtins.h"

#include "api/window_hint.h"

/* The signature from the type of its first argument on, or NULL. */
static const char *
first_type(const char *message)
{
	static const char *const calls[] = {"streaming.tumble(", "streaming.hop(", "streaming.session("};

	for (size_t i = 0; i < lengthof(calls); i++)
	{
		const char *call = strstr(message, calls[i]);

		if (call != NULL)
			return call + strlen(calls[i]);
	}
	return NULL;
}

static bool
is_type(const char *signature, const char *name)
{
	return strncmp(signature, name, strlen(name)) == 0 && signature[strlen(name)] == ',';
}

/* The first argument of the call at a position, which counts characters from 1; or NULL. */
static char *
first_argument(const char *text, int position)
{
	const char *start = strchr(text + pg_mbcharcliplen(text, (int) strlen(text), position - 1), '(');
	char quote = '\0';
	int depth = 0;

	if (start == NULL)
		return NULL;
	start++;
	while (scanner_isspace(*start))
		start++;
	for (const char *next = start; *next != '\0' && depth >= 0; next++)
	{
		if (*next == quote)
			quote = '\0';
		else if (quote != '\0')
			continue;
		else if (*next == '\'' || *next == '"')
			quote = *next;
		else if (*next == ',' && depth == 0)
			return pnstrdup(start, next - start);
		else
			depth += (*next == '(' || *next == '[') - (*next == ')' || *next == ']');
	}
	return NULL;
}

/* How to make a time of an argument, or NULL. */
static char *
conversion(const char *type, const char *argument)
{
	const char *operand = strpbrk(argument, " +-*/#|") != NULL ? psprintf("(%s)", argument) : argument;

	if (is_type(type, "bigint") || is_type(type, "integer") || is_type(type, "numeric") || is_type(type, "double precision"))
		return psprintf("to_timestamp(%s) for seconds since 1970, or to_timestamp(%s / 1000.0) for milliseconds", argument, operand);
	if (is_type(type, "text") || is_type(type, "character varying") || is_type(type, "character"))
		return psprintf("%s::timestamptz", operand);
	if (is_type(type, "jsonb") || is_type(type, "json"))
		return psprintf("a field as text with a cast, such as (%s ->> 'time')::timestamptz", operand == argument ? argument : "payload");
	return NULL;
}

static char *
time_hint(const ErrorData *error)
{
	const char *type = first_type(error->message);
	const char *argument = type != NULL ? first_argument(error->internalquery, error->internalpos) : NULL;
	const char *advice = argument != NULL ? conversion(type, argument) : NULL;

	if (advice == NULL)
		return NULL;
	return psprintf("A window needs a timestamptz, timestamp or date. Use %s, both here and as the source's event_time.", advice);
}

/* The call of tumble or hop that an error points at, or at a string in. */
typedef struct Culprit
{
	int location;
	const FuncCall *call;
	int offset_argument; /* the place of start_offset */
	int argument;		 /* the string's */
	const char *string;	 /* or NULL */
} Culprit;

static const char *
string_at(const Node *node, int location)
{
	if (IsA(node, NamedArgExpr))
		node = (const Node *) ((const NamedArgExpr *) node)->arg;
	if (IsA(node, TypeCast))
		node = ((const TypeCast *) node)->arg;

	const A_Const *constant = (const A_Const *) node;

	return IsA(node, A_Const) && constant->location == location && IsA(&constant->val, String) ? constant->val.sval.sval : NULL;
}

static bool
find_culprit(Node *node, void *context)
{
	Culprit *culprit = context;
	ListCell *cell;

	if (node == NULL)
		return false;

	const char *name = IsA(node, FuncCall) ? strVal(llast(((FuncCall *) node)->funcname)) : "";

	if (strcmp(name, "tumble") == 0 || strcmp(name, "hop") == 0)
	{
		culprit->call = (FuncCall *) node;
		culprit->offset_argument = strcmp(name, "hop") == 0 ? 3 : 2;
		if (culprit->call->location == culprit->location)
			return true;
		foreach(cell, culprit->call->args)
		{
			culprit->argument = foreach_current_index(cell);
			culprit->string = string_at(lfirst(cell), culprit->location);
			if (culprit->string != NULL)
				return true;
		}
	}
	return raw_expression_tree_walker(node, find_culprit, context);
}

static char *
zone_hint(const char *zone)
{
	return psprintf("The argument in this place is start_offset. For a time zone, write timezone => %s.", zone);
}

/* For a string that is no interval. */
static char *
interval_hint(const Culprit *culprit)
{
	const char *string = culprit->string;
	const char *lower = downcase_identifier(string, (int) strlen(string), false, false);

	if (strstr(lower, "quarter") != NULL || strstr(lower, "qtr") != NULL)
		return pstrdup("An interval has no unit for quarters. For one quarter, write '3 months'.");
	if (culprit->argument == culprit->offset_argument && isalpha((unsigned char) string[0]) && pg_tzset(string) != NULL)
		return zone_hint(quote_literal_cstr(string));
	return NULL;
}

/* Is the last argument text, in the place of start_offset? */
static bool
has_text_as_offset(const Culprit *culprit, const char *message)
{
	return list_length(culprit->call->args) == culprit->offset_argument + 1 &&
		   (strstr(message, ", text)") != NULL || strstr(message, ", character varying)") != NULL);
}

char *
window_hint(const ErrorData *error, RawStmt *statement)
{
	const char *text = error->internalquery;
	bool no_function = error->sqlerrcode == ERRCODE_UNDEFINED_FUNCTION;

	if ((!no_function && error->sqlerrcode != ERRCODE_INVALID_DATETIME_FORMAT) || text == NULL || error->internalpos <= 0)
		return NULL;

	char *hint = no_function ? time_hint(error) : NULL;
	Culprit culprit = {.location = pg_mbcharcliplen(text, (int) strlen(text), error->internalpos - 1)};

	if (hint != NULL || !find_culprit(statement->stmt, &culprit))
		return hint;
	if (culprit.string != NULL)
		return interval_hint(&culprit);
	return has_text_as_offset(&culprit, error->message) ? zone_hint("before it") : NULL;
}
