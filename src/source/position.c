/*
 * The text form of a position, which the offset log stores.
 *
 * It ends in a checksum, since a changed digit would skip or repeat rows, or
 * let another query trim them.  Every format starts with "v" and its number,
 * and has that ending.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "port/pg_crc32c.h"
#include "utils/builtins.h"

#include "runtime/damage.h"
#include "runtime/stored_format.h"
#include "source/position.h"

#define POSITION_FORMAT 1

void
position_checksum(const char *text, Size length, char *ending)
{
	pg_crc32c crc;

	INIT_CRC32C(crc);
	COMP_CRC32C(crc, text, length);
	FIN_CRC32C(crc);
	snprintf(ending, POSITION_CHECKSUM_LENGTH + 1, " crc=%08x", crc);
}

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
	char checksum[POSITION_CHECKSUM_LENGTH + 1];
	StringInfoData text;

	initStringInfo(&text);
	append_number(&text, "v", POSITION_FORMAT);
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
	position_checksum(text.data, text.len, checksum);
	appendStringInfoString(&text, checksum);
	return text.data;
}

static bool
skip(const char **next, const char *word)
{
	size_t length = strlen(word);

	if (strncmp(*next, word, length) != 0)
		return false;
	*next += length;
	return true;
}

/* Reads a number in [least, end). */
static bool
read_number(const char **next, int64 least, int64 end, int64 *number)
{
	char *rest;

	if (!isdigit((unsigned char) **next))
		return false;
	*number = strtoll(*next, &rest, 10);
	*next = rest;
	return *number >= least && *number < end;
}

static bool
read_chunks(const char **next, IdSet *chunks)
{
	int64 first;
	int64 last = 0;

	do
	{
		if (!read_number(next, last, ID_END, &first))
			return false;
		last = first;
		if (skip(next, "-") && !read_number(next, first, ID_END, &last))
			return false;
		id_set_append(chunks, first, last + 1);
	} while (skip(next, ","));
	return true;
}

/* Returns the format's number, or 0 if the text is damaged. */
static int64
read_format(const char **next)
{
	const char *text = *next;
	Size length = strlen(text);
	char checksum[POSITION_CHECKSUM_LENGTH + 1];
	int64 format;

	if (length < POSITION_CHECKSUM_LENGTH)
		return 0;
	length -= POSITION_CHECKSUM_LENGTH;
	position_checksum(text, length, checksum);
	return strcmp(text + length, checksum) == 0 && skip(next, "v") && read_number(next, 1, PG_INT32_MAX, &format) ? format : 0;
}

static bool
read_position(const char *text, Position *position)
{
	const char *next = text;
	int64 split_rows = 0;

	*position = (Position){0};
	if (read_format(&next) != POSITION_FORMAT)
		return false;
	if (skip(&next, " history=") && !read_number(&next, 0, ID_END, &position->history_rows))
		return false;
	if (skip(&next, " chunks=") && !read_chunks(&next, &position->chunks))
		return false;
	if (skip(&next, " split=") &&
		!(read_number(&next, 0, ID_END, &position->split_chunk) && skip(&next, ":") &&
		  read_number(&next, 1, PG_INT32_MAX, &split_rows)))
		return false;
	position->split_rows = (int) split_rows;
	return strlen(next) == POSITION_CHECKSUM_LENGTH;
}

Position
position_parse(const char *text)
{
	Position position;

	if (read_position(text, &position))
		return position;

	const char *next = text;
	int64 format = read_format(&next);

	if (format != 0)
		stored_format_check("a source position", format, POSITION_FORMAT);
	ereport(ERROR,
			errcode(ERRCODE_DATA_CORRUPTED),
			errmsg("source position \"%s\" is damaged", text),
			errhint_damage());
}

bool
position_is_intact(const char *text)
{
	Position position;

	return read_position(text, &position);
}

bool
position_includes(const Position *later, const Position *earlier)
{
	return later->history_rows >= earlier->history_rows && id_set_is_subset(earlier->chunks, later->chunks);
}
