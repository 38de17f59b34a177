/*
 * The text form of a position, which the offset log stores.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "utils/builtins.h"

#include "source/position.h"

#define POSITION_VERSION "v1"

typedef struct PositionParser
{
	const char *text;
	const char *next;
} PositionParser;

static void
append_number(StringInfo text, const char *prefix, int64 number)
{
	char digits[MAXINT8LEN + 1];

	appendStringInfoString(text, prefix);
	appendBinaryStringInfo(text, digits, pg_lltoa(number, digits));
}

char *
position_format(const Position *position)
{
	StringInfoData text;

	initStringInfo(&text);
	appendStringInfoString(&text, POSITION_VERSION);
	if (position->history_rows > 0)
		append_number(&text, " history=", position->history_rows);
	for (int i = 0; i < position->chunks.count; i++)
	{
		IdRange range = position->chunks.ranges[i];

		append_number(&text, i == 0 ? " chunks=" : ",", range.first);
		if (range.end - 1 > range.first)
			append_number(&text, "-", range.end - 1);
	}
	if (position->split_rows > 0)
	{
		append_number(&text, " split=", position->split_chunk);
		append_number(&text, ":", position->split_rows);
	}
	return text.data;
}

static void
require(const PositionParser *parser, bool condition)
{
	if (!condition)
		ereport(ERROR,
				(errcode(ERRCODE_DATA_CORRUPTED),
				 errmsg("invalid source position \"%s\"", parser->text),
				 errdetail("It is damaged, or a later version of the extension wrote it.")));
}

static bool
skip(PositionParser *parser, const char *word)
{
	size_t length = strlen(word);

	if (strncmp(parser->next, word, length) != 0)
		return false;
	parser->next += length;
	return true;
}

/* Reads a number in [least, end). */
static int64
read_number(PositionParser *parser, int64 least, int64 end)
{
	char *rest;
	int64 number = strtoll(parser->next, &rest, 10);

	require(parser, isdigit((unsigned char) *parser->next) && number >= least && number < end);
	parser->next = rest;
	return number;
}

Position
position_parse(const char *text)
{
	PositionParser parser = {text, text};
	Position position = {0};

	require(&parser, skip(&parser, POSITION_VERSION));
	if (skip(&parser, " history="))
		position.history_rows = read_number(&parser, 0, ID_END);
	if (skip(&parser, " chunks="))
	{
		int64 last = 0;

		do
		{
			int64 first = read_number(&parser, last, ID_END);

			last = skip(&parser, "-") ? read_number(&parser, first, ID_END) : first;
			id_set_append(&position.chunks, first, last + 1);
		} while (skip(&parser, ","));
	}
	if (skip(&parser, " split="))
	{
		position.split_chunk = read_number(&parser, 0, ID_END);
		require(&parser, skip(&parser, ":"));
		position.split_rows = (int) read_number(&parser, 1, PG_INT32_MAX);
	}
	require(&parser, *parser.next == '\0');
	return position;
}
