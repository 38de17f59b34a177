/*
 * idle_timeout: the watermark of a quiet source follows the clock.
 *
 * A quiet source counts as if it had a row of the present time.  That changes
 * only the watermark of the next offset entry, so a retry needs no clock.
 *
 * The clock stands at the start of the oldest transaction that may still write.
 * It is read before the snapshot that shows a source to have no backlog, so each
 * writer either holds it or has its rows seen.  A subscription holds it likewise,
 * at the time up to which it is known to have brought its rows.
 */
#include "postgres.h"

#include "libpq/pqformat.h"
#include "miscadmin.h"
#include "pgtime.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "operator/expiry.h"
#include "plan/marks.h"
#include "runtime/user_input.h"
#include "source/table_state.h"
#include "worker/idle.h"
#include "worker/publisher_clock.h"
#include "worker/stores.h"
#include "worker/subscriptions.h"
#include "worker/watermark.h"

/* A session takes its now() a moment before it shows that it has begun. */
#define CLOCK_MARGIN (USECS_PER_SEC / 10)

/* Marks are rounded down to this. */
#define MARK_PRECISION (USECS_PER_SEC / 1000)

/* The end of a transaction that holds the clock wakes nobody. */
#define HELD_POLL_INTERVAL USECS_PER_SEC

/* Later sources go by the offset log alone, so that the handover fits. */
#define MAX_SOURCES_HANDED_OVER 16

typedef struct QuietSource
{
	TimestampTz since;
	Timestamp reported_mark;
} QuietSource;

struct Idleness
{
	TimestampTz next_look;
	Timestamp least_expiry;
	int64 expiry_version;  /* of the state that it was read from, or -1 */
	bool needs_publishers; /* does something wait for their time? */
	int count;
	QuietSource sources[FLEXIBLE_ARRAY_MEMBER];
};

/* The clock in the type of the event times. */
typedef struct EventClock
{
	Timestamp time;
	int64 offset;			 /* from UTC */
	TimestampTz next_change; /* of the offset */
} EventClock;

static const SourceSpec *
spec_of(const Worker *worker, int source)
{
	return &((const Source *) list_nth(worker->execution->sources, source))->spec;
}

/* The time of the batch that read the source's last row, or of the oldest in the log if that has gone. */
static TimestampTz
last_row_time(const Worker *worker, int source, int64 oldest_batch)
{
	const OffsetEntry *last = &worker->checkpoint.offsets;
	OffsetEntry found = *last;

	if (last->batch_id < 0 || last->end.rows[source] == 0)
		return ((const TableSource *) list_nth(worker->execution->sources, source))->entry.registered_at;
	for (int64 low = oldest_batch; low < found.batch_id;)
	{
		OffsetEntry middle = offset_log_read(worker->query, low + (found.batch_id - low) / 2, last->end.count);

		if (middle.end.rows[source] == last->end.rows[source])
			found = middle;
		else
			low = middle.batch_id + 1;
	}
	return found.timestamp;
}

void
idle_recover(Worker *worker, int64 oldest_batch, const OffsetEntry *unfinished)
{
	int count = list_length(worker->execution->sources);
	bool wanted = false;

	for (int i = 0; i < count; i++)
		wanted |= spec_of(worker, i)->idle_timeout != NULL;
	worker->slot->clock_holder = 0;
	if (!wanted)
		return;

	Idleness *idleness = MemoryContextAlloc(TopMemoryContext, offsetof(Idleness, sources) + sizeof(QuietSource) * count);

	idleness->next_look = DT_NOEND;
	idleness->expiry_version = -1;
	idleness->needs_publishers = true;
	idleness->count = count;
	for (int i = 0; i < count; i++)
	{
		bool has_rows = unfinished != NULL && unfinished->end.rows[i] > worker->checkpoint.offsets.end.rows[i];
		TimestampTz since = has_rows ? GetCurrentTimestamp() : last_row_time(worker, i, oldest_batch);

		/* Nobody could write while the server was down. */
		idleness->sources[i] = (QuietSource){Max(since, PgStartTime), NO_WATERMARK};
	}
	worker->idleness = idleness;
}

static TimestampTz
end_of_timeout(const Worker *worker, int source)
{
	Interval *timeout = spec_of(worker, source)->idle_timeout;

	return timeout == NULL ? DT_NOEND : time_plus(worker->idleness->sources[source].since, interval_microseconds(timeout));
}

static bool
any_timed_out(const Worker *worker, TimestampTz now)
{
	for (int i = 0; i < worker->idleness->count; i++)
	{
		if (end_of_timeout(worker, i) <= now)
			return true;
	}
	return false;
}

void
idle_ask_publishers(const Worker *worker)
{
	if (worker->idleness == NULL || subscriptions_of_sources() == NIL || !(worker->idleness->needs_publishers || worker->goal.wanted) ||
		!any_timed_out(worker, GetCurrentTimestamp()))
		return;
	begin_own_transaction(worker->batch_context);
	publisher_clocks_ask(subscriptions_of_sources(), worker->goal.wanted);
	end_own_transaction(worker->batch_context);
}

IdleLook
idle_begin_look(const Worker *worker)
{
	IdleLook look = {.writer.began_at = DT_NOBEGIN, .watermark = NO_WATERMARK};

	if (worker->idleness == NULL)
		return look;
	look.now = GetCurrentTimestamp();
	if (!any_timed_out(worker, look.now) || OidIsValid(worker->slot->awaited_copy))
		return look;

	TimestampTz delivered = publisher_clocks_read(subscriptions_of_sources());

	look.writer = writers_find_oldest(worker->execution->sources, look.now);
	if (delivered < look.writer.began_at)
		look.writer = (OldestWriter){delivered, SUBSCRIPTION_WRITER};
	PopActiveSnapshot();
	PushActiveSnapshot(GetTransactionSnapshot());
	return look;
}

/* Local time stops short of an hour that is about to come twice. */
static EventClock
event_clock(const Worker *worker, TimestampTz instant)
{
	const char *zone_name = worker->execution->definition->time_zone;
	EventClock clock = {.time = time_plus(instant, -CLOCK_MARGIN), .next_change = DT_NOEND};

	if (zone_name == NULL || TIMESTAMP_NOT_FINITE(instant))
		return clock;

	const pg_tz *zone = pg_tzset(zone_name);
	pg_time_t seconds = timestamptz_to_time_t(clock.time);
	pg_time_t change;
	long before;
	long after;
	int is_summer;
	int found = zone == NULL ? -1 : pg_next_dst_boundary(&seconds, &before, &is_summer, &change, &after, &is_summer, zone);

	if (found < 0)
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("could not find the time in zone \"%s\"", zone_name));
	clock.offset = before * USECS_PER_SEC;
	clock.time += clock.offset;
	if (found > 0)
	{
		clock.next_change = time_t_to_timestamptz(change);
		if (after < before)
			clock.time = Min(clock.time, clock.next_change + after * USECS_PER_SEC - CLOCK_MARGIN);
	}
	return clock;
}

/* The watermark with the clock at "instant", and the sources' marks; NO_WATERMARK and NULL if none is quiet. */
static Timestamp
watermark_at(const Worker *worker, const Offsets *latest, TimestampTz now, TimestampTz instant, Timestamp **marks)
{
	const Checkpoint *checkpoint = &worker->checkpoint;
	Timestamp *times = palloc(sizeof(Timestamp) * latest->count);
	Timestamp time = event_clock(worker, instant).time;
	bool any_quiet = false;

	*marks = NULL;
	for (int i = 0; i < latest->count; i++)
	{
		bool has_backlog = latest->rows[i] > checkpoint->offsets.end.rows[i];
		bool quiet = !has_backlog && end_of_timeout(worker, i) <= now;

		/* Where the greatest mark counts, the clock would overtake another source's backlog. */
		if (has_backlog && worker->execution->options.greatest_watermark)
			return NO_WATERMARK;
		times[i] = quiet ? Max(checkpoint->commit.greatest_times[i], time) : checkpoint->commit.greatest_times[i];
		any_quiet |= quiet;
	}
	if (!any_quiet)
		return NO_WATERMARK;
	*marks = palloc(sizeof(Timestamp) * latest->count);
	return watermark_after(worker->execution, &checkpoint->offsets, times, *marks);
}

void
idle_find_watermark(const Worker *worker, const Offsets *latest, IdleLook *look)
{
	if (worker->idleness != NULL)
		look->watermark = watermark_at(worker, latest, look->now, look->writer.began_at, &look->marks);
}

/* The least watermark that would evict something or write a mark, or DT_NOEND. */
static Timestamp
least_expiry(const Worker *worker)
{
	Idleness *idleness = worker->idleness;
	int64 version = worker->checkpoint.commit.batch_id + 1;
	ListCell *cell;

	if (!worker->execution->plan->evicts)
		return DT_NOEND;
	if (idleness->expiry_version == version)
		return idleness->least_expiry;

	idleness->least_expiry = marks_next_watermark(worker->execution->plan, worker->checkpoint.offsets.watermark);
	foreach(cell, stores_expiring(worker->execution, false))
	{
		StateStore *store = lfirst(cell);
		int64 expiry = store->methods->least_expiry(store);

		/* What the last batch left behind its watermark, no later one would evict. */
		if (expiry < END_TIMESTAMP && !is_expired(expiry, worker->checkpoint.offsets.watermark))
			idleness->least_expiry = Min(idleness->least_expiry, expiry);
	}
	idleness->expiry_version = version;
	return idleness->least_expiry;
}

static bool
evicts_at(const Worker *worker, Timestamp watermark)
{
	return watermark > worker->checkpoint.offsets.watermark && least_expiry(worker) <= watermark;
}

bool
idle_needs_batch(const Worker *worker, const IdleLook *look)
{
	return evicts_at(worker, look->watermark);
}

/* When the watermark reaches "expiry" if no row comes and nothing holds the clock. */
static TimestampTz
time_to_reach(const Worker *worker, Timestamp expiry, TimestampTz now)
{
	const Checkpoint *checkpoint = &worker->checkpoint;
	bool greatest = worker->execution->options.greatest_watermark;
	Timestamp *marks = palloc(sizeof(Timestamp) * worker->idleness->count);
	EventClock clock = event_clock(worker, now);
	TimestampTz result = greatest ? DT_NOEND : DT_NOBEGIN;

	(void) watermark_after(worker->execution, &checkpoint->offsets, checkpoint->commit.greatest_times, marks);
	for (int i = 0; i < worker->idleness->count; i++)
	{
		const SourceSpec *spec = spec_of(worker, i);

		if (spec->event_time == NULL || marks[i] >= expiry)
			continue;

		TimestampTz time = time_plus(expiry, interval_microseconds(spec->delay) - clock.offset + MARK_PRECISION);

		time = Max(time_plus(Min(time, clock.next_change), CLOCK_MARGIN), end_of_timeout(worker, i));
		result = greatest ? Min(result, time) : Max(result, time);
	}
	return result;
}

static void
note_batch(const Worker *worker, const IdleLook *look, const OffsetEntry *entry)
{
	for (int i = 0; i < entry->end.count; i++)
	{
		QuietSource *source = &worker->idleness->sources[i];

		if (entry->end.rows[i] > worker->checkpoint.offsets.end.rows[i])
			source->since = entry->timestamp;
		else if (look->marks != NULL && end_of_timeout(worker, i) <= look->now)
			source->reported_mark = Max(source->reported_mark, look->marks[i]);
	}
}

void
idle_end_look(const Worker *worker, const Offsets *latest, const IdleLook *look, const OffsetEntry *entry)
{
	Idleness *idleness = worker->idleness;
	Timestamp *marks;
	bool held = false;

	if (idleness == NULL)
		return;
	idleness->next_look = DT_NOEND;
	idleness->needs_publishers =
		look->writer.pid == SUBSCRIPTION_WRITER && evicts_at(worker, watermark_at(worker, latest, look->now, look->now, &marks));
	if (entry != NULL)
		note_batch(worker, look, entry);
	else if (least_expiry(worker) != DT_NOEND)
	{
		TimestampTz time = time_to_reach(worker, least_expiry(worker), look->now);

		idleness->next_look = time > look->now ? time : look->now + HELD_POLL_INTERVAL;
		held = !idle_needs_batch(worker, look) && evicts_at(worker, watermark_at(worker, latest, look->now, look->now, &marks));
	}
	worker->slot->clock_holder = held ? look->writer.pid : 0;
}

TimestampTz
idle_next_look(const Worker *worker)
{
	return worker->idleness != NULL ? worker->idleness->next_look : DT_NOEND;
}

void
idle_report_marks(const Worker *worker, const OffsetEntry *entry, Timestamp *marks)
{
	for (int i = 0; worker->idleness != NULL && i < entry->end.count; i++)
	{
		marks[i] = Max(marks[i], worker->idleness->sources[i].reported_mark);

		/* An earlier process may have read the clock.  No source is behind the least of them. */
		if (spec_of(worker, i)->idle_timeout != NULL && !worker->execution->options.greatest_watermark)
			marks[i] = Max(marks[i], entry->watermark);
	}
}

/* The offset log of a query with a busy source may not reach back as far as another's timeout. */
void
idle_write_handover(const Worker *worker, StringInfo out)
{
	int count = worker->idleness != NULL ? Min(worker->idleness->count, MAX_SOURCES_HANDED_OVER) : 0;

	pq_sendbyte(out, count);
	for (int i = 0; i < count; i++)
		pq_sendint64(out, worker->idleness->sources[i].since);
}

void
idle_read_handover(const Worker *worker, StringInfo in)
{
	int count = pq_getmsgbyte(in);

	for (int i = 0; i < count; i++)
	{
		TimestampTz since = pq_getmsgint64(in);

		if (worker->idleness != NULL && i < worker->idleness->count)
			worker->idleness->sources[i].since = since;
	}
}
