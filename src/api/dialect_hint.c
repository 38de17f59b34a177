/*
 * Hints for a SELECT that is spelled as for Spark or Flink.
 *
 * A syntax error leaves no parse tree, so these go by the words at the error.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "parser/scansup.h"

#include "api/dialect_hint.h"

#define TUMBLE_HINT "Write FROM t, streaming.tumble(ts, size), and group by its columns window_start and window_end."
#define HOP_HINT "Write FROM t, streaming.hop(ts, size, slide), with the size first, and group by its columns window_start and window_end."
#define SESSION_HINT "Write FROM t, streaming.session(ts, gap), and group by its columns window_start and window_end."

static const struct
{
	const char *name;
	const char *hint;
} functions[] = {
	{"tumble", TUMBLE_HINT},
	{"tumble_start", TUMBLE_HINT},
	{"tumble_end", TUMBLE_HINT},
	{"hop", HOP_HINT},
	{"hop_start", HOP_HINT},
	{"hop_end", HOP_HINT},
	{"session", SESSION_HINT},
	{"session_start", SESSION_HINT},
	{"session_end", SESSION_HINT},
	{"session_window", SESSION_HINT},
	{"max_by", "For each key's row with the greatest x, write SELECT DISTINCT ON (key) ... ORDER BY key, x DESC NULLS LAST."},
	{"min_by", "For each key's row with the least x, write SELECT DISTINCT ON (key) ... ORDER BY key, x."},
	{"proctime", "For each key's first row to arrive, write SELECT DISTINCT ON (key) with no ORDER BY.  "
				 "For any other use, give the table a column with DEFAULT clock_timestamp()."},
};

static bool
starts_with_word(const char *text, const char *word)
{
	size_t length = strlen(word);

	return pg_strncasecmp(text, word, length) == 0 && !isalnum((unsigned char) text[length]) && text[length] != '_' && text[length] != '.';
}

static const char *
previous_word(const char *text, const char *place)
{
	while (place > text && scanner_isspace(place[-1]))
		place--;
	while (place > text && !scanner_isspace(place[-1]))
		place--;
	return place;
}

static const char *
function_hint(const char *place)
{
	for (size_t i = 0; i < lengthof(functions); i++)
	{
		if (starts_with_word(place, functions[i].name))
			return functions[i].hint;
	}
	return NULL;
}

static const char *
syntax_hint(const char *text, const char *place)
{
	/* After a table's name, QUALIFY is read as its alias. */
	if (starts_with_word(place, "qualify") || starts_with_word(previous_word(text, place), "qualify"))
		return "PostgreSQL has no QUALIFY.  Select the window function in a subquery, and filter on it in the WHERE around that.";
	if (starts_with_word(place, "table") && strstr(downcase_identifier(place, (int) strlen(place), false, false), "descriptor") != NULL)
		return "A window follows its table: write FROM t, streaming.tumble(ts, size), or streaming.hop(ts, size, slide), or streaming.session(ts, gap).";
	return NULL;
}

char *
dialect_hint(const ErrorData *error)
{
	const char *text = error->internalquery;
	const char *hint = NULL;

	if (text == NULL || error->internalpos <= 0)
		return NULL;

	const char *place = text + pg_mbcharcliplen(text, (int) strlen(text), error->internalpos - 1);

	if (error->sqlerrcode == ERRCODE_UNDEFINED_FUNCTION)
		hint = function_hint(place);
	else if (error->sqlerrcode == ERRCODE_SYNTAX_ERROR)
		hint = syntax_hint(text, place);
	return hint != NULL ? pstrdup(hint) : NULL;
}
