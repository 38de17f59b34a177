/*
 * Reading words and intervals as people type them.
 */
#include "postgres.h"

#include "common/int.h"
#include "parser/scansup.h"

#include "runtime/user_input.h"

char *
trim_spaces(const char *text)
{
	size_t length;

	while (scanner_isspace(*text))
		text++;
	length = strlen(text);
	while (length > 0 && scanner_isspace(text[length - 1]))
		length--;
	return pnstrdup(text, length);
}

bool
keyword_matches(const char *text, const char *keyword)
{
	return pg_strcasecmp(trim_spaces(text), keyword) == 0;
}

int64
interval_microseconds(const Interval *interval)
{
	int64 days = (int64) interval->month * 31 + interval->day;
	int64 total;

	if (pg_mul_s64_overflow(days, USECS_PER_DAY, &total) || pg_add_s64_overflow(total, interval->time, &total))
		return days < 0 ? PG_INT64_MIN : PG_INT64_MAX;
	return total;
}
