/*
 * Parsing and printing a query's trigger.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "runtime/attempt.h"
#include "runtime/user_input.h"
#include "worker/batch_trigger.h"

#define MAX_TRIGGER_DAYS 366

BatchTrigger
batch_trigger_parse(const char *text)
{
	Interval *interval;
	int64 length;

	if (keyword_matches(text, "on_commit"))
		return (BatchTrigger){BATCH_ON_COMMIT, 0};
	if (keyword_matches(text, "available_now"))
		return (BatchTrigger){BATCH_AVAILABLE_NOW, 0};
	if (keyword_matches(text, "once"))
		return (BatchTrigger){BATCH_ONCE, 0};

	interval = attempt_input(interval_in, trim_spaces(text));
	if (interval == NULL)
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("invalid trigger \"%s\"", text),
				errhint("Use on_commit, available_now, once, or an interval such as '5 seconds'."));
	length = interval_microseconds(interval);
	if (length < 0 || length > MAX_TRIGGER_DAYS * USECS_PER_DAY || interval->month != 0)
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("trigger interval \"%s\" is out of range", text),
				errhint("Give 0 to %d days, without months or years.", MAX_TRIGGER_DAYS));
	return (BatchTrigger){length > 0 ? BATCH_ON_INTERVAL : BATCH_ON_COMMIT, length};
}

char *
batch_trigger_format(BatchTrigger trigger)
{
	static const char *const keywords[] = {[BATCH_ON_COMMIT] = "on_commit", [BATCH_AVAILABLE_NOW] = "available_now", [BATCH_ONCE] = "once"};
	long long seconds = trigger.interval / USECS_PER_SEC;
	int fraction = (int) (trigger.interval % USECS_PER_SEC);
	char *clock;

	if (trigger.kind != BATCH_ON_INTERVAL)
		return pstrdup(keywords[trigger.kind]);

	clock = psprintf("%02lld:%02lld:%02lld", seconds / SECS_PER_HOUR, seconds / SECS_PER_MINUTE % MINS_PER_HOUR,
					 seconds % SECS_PER_MINUTE);
	if (fraction == 0)
		return clock;
	return fraction % 1000 == 0 ? psprintf("%s.%03d", clock, fraction / 1000) : psprintf("%s.%06d", clock, fraction);
}
