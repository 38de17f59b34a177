/*
 * Divides the memory that a query's state may take, and holds it to its limits.
 *
 * Both are for the whole query: processes that share its work divide the allowance,
 * and those that hold its state add up what they use.
 */
#include "postgres.h"

#include "lib/ilist.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "runtime/crew.h"
#include "runtime/machine.h"
#include "runtime/memory_claim.h"
#include "runtime/settings.h"
#include "state/allowance.h"
#include "state/remote/holders.h"

#define MEGABYTES(count) ((int64) (count) << 20)

/* A provider that keeps its state on disk cannot work well in less. */
#define LEAST_WORKING_BYTES MEGABYTES(10)

/* The max_state_bytes of which that is five eighths. */
#define LEAST_FITTING_LIMIT (LEAST_WORKING_BYTES / 5 * 8)

/* The system's limits are read again as the state grows by this much. */
#define RECHECK_BYTES MEGABYTES(32)

typedef struct Tracked
{
	dlist_node node;
	MemoryContext context;
	bool is_nested;
	OutsideMemory outside;
	MemoryContextCallback callback;
} Tracked;

typedef struct Limits
{
	bool are_set;
	bool in_memory; /* the provider is "memory" */
	bool is_durable;
	int64 query;  /* max_state_bytes */
	int64 server; /* for the claims of all queries */
	int64 process;
	int64 unclaimed; /* what a disk provider takes by streaming.state_cache_size, at most */
	int64 recheck_at;
} Limits;

StateAllowance state_allowance = {MEGABYTES(128), MEGABYTES(64), MEGABYTES(64)};
int state_scratch_users;

static Limits limits = {.query = PG_INT64_MAX};
static dlist_head all_tracked = DLIST_STATIC_INIT(all_tracked);

/* The other half is for sessions, sinks' sorts and what the allocator wastes. */
static void
read_system_limits(void)
{
	limits.server = setting_max_state_memory >= 0 ? (int64) setting_max_state_memory << 10 : machine_memory_for_server() / 2;
	limits.process = setting_max_state_memory >= 0 ? PG_INT64_MAX : machine_memory_for_process() / 2;
}

/*
 * The leader's provider keeps the size that it was opened with, so a worker's own
 * comes out of its cache.  A durable provider runs only in the leader.
 */
static void
divide_among_holders(void)
{
	state_allowance.cache /= state_holders;
	if (crew_member() != CREW_LEADER && !limits.is_durable)
	{
		state_allowance.provider = state_allowance.cache / 3;
		state_allowance.cache -= state_allowance.provider;
	}
}

void
state_allowance_refresh(void)
{
	int64 configured = (int64) setting_state_cache_size << 10;
	int64 total = Min(configured, Max(limits.query / 8 * 5, LEAST_WORKING_BYTES));

	read_system_limits();
	state_allowance = (StateAllowance){.cache = total / 2, .provider = total / 4, .scratch = total / 4};
	divide_among_holders();
	limits.unclaimed = limits.in_memory ? 0 : configured + configured / 2 + MEGABYTES(16);

	/* Its state is in memory anyway, so spilling pays only where the query would otherwise fail. */
	if (limits.in_memory)
		state_allowance.scratch = Min(limits.query, Min(limits.server, limits.process)) / 4;
}

int64
state_cache_allowance(void)
{
	return state_allowance.cache + (limits.are_set && state_scratch_users == 0 ? state_allowance.scratch / state_holders : 0);
}

int64
state_scratch_allowance(void)
{
	return state_allowance.scratch / (crew_shares_batch() ? crew_size() : 1);
}

void
state_allowance_set(const KnownProvider *provider, int64 max_bytes)
{
	limits = (Limits){
		.are_set = provider != NULL,
		.in_memory = provider != NULL && provider->table->open == NULL,
		.is_durable = provider != NULL && provider->table->durable,
		.query = max_bytes > 0 ? max_bytes : PG_INT64_MAX,
		.recheck_at = RECHECK_BYTES,
	};
	state_allowance_refresh();
}

static void
forget(void *tracked)
{
	dlist_delete(&((Tracked *) tracked)->node);
}

static bool
lies_within(MemoryContext inner, MemoryContext outer)
{
	while (inner != NULL && inner != outer)
		inner = MemoryContextGetParent(inner);
	return inner != NULL;
}

OutsideMemory *
state_memory_track(MemoryContext context)
{
	Tracked *tracked = MemoryContextAllocZero(context, sizeof(Tracked));
	dlist_iter iter;

	dlist_foreach(iter, &all_tracked)
	{
		Tracked *other = dlist_container(Tracked, node, iter.cur);

		if (lies_within(context, other->context))
			tracked->is_nested = true;
		else if (lies_within(other->context, context))
			other->is_nested = true;
	}
	tracked->context = context;
	tracked->callback = (MemoryContextCallback){.func = forget, .arg = tracked};
	MemoryContextRegisterResetCallback(context, &tracked->callback);
	dlist_push_tail(&all_tracked, &tracked->node);
	return &tracked->outside;
}

static int64
memory_used(void)
{
	int64 own = 0;
	int64 shared = 0;
	dlist_iter iter;

	dlist_foreach(iter, &all_tracked)
	{
		const Tracked *tracked = dlist_container(Tracked, node, iter.cur);

		own += tracked->outside.own + (tracked->is_nested ? 0 : (int64) MemoryContextMemAllocated(tracked->context, true));
		shared = Max(shared, tracked->outside.shared);
	}
	return own + shared;
}

/* Notes this process's use for the query's others, and returns theirs. */
static int64
used_by_other_holders(int64 own)
{
	int64 others = 0;

	for (int member = 0; crew_size() > 1 && member < crew_size(); member++)
	{
		if (member == crew_member())
			*crew_state_bytes(member) = own;
		else if (state_holders > 1)
			others += *crew_state_bytes(member);
		else if (crew_member() == CREW_LEADER)
			*crew_state_bytes(member) = 0; /* it has given up what it had */
	}
	return others;
}

/* A provider on disk loads little or nothing, but its cache must warm up again. */
int64
state_reload_bytes(void)
{
	int64 used = memory_used();

	used += used_by_other_holders(used);
	return limits.in_memory ? used : used / 4;
}

static char *
size_text(int64 bytes)
{
	return TextDatumGetCString(DirectFunctionCall1(pg_size_pretty, Int64GetDatum(bytes)));
}

static char *
remedy(const char *limit_name)
{
	const char *move = "Move the state to disk with streaming.alter_query(name, options => '{\"state_provider\": \"btree\"}'), or \"rocksdb\"";

	/* Below this a cache is not made to fit, so the move alone would end in the same error. */
	if (limits.query < LEAST_FITTING_LIMIT && limits.in_memory)
		return psprintf("%s, with a max_state_bytes of at least %s, or raise %s.", move, size_text(LEAST_FITTING_LIMIT), limit_name);
	if (limits.query < LEAST_FITTING_LIMIT)
		return psprintf("Raise max_state_bytes to at least %s, which a provider on disk needs for its cache.", size_text(LEAST_FITTING_LIMIT));
	if (limits.in_memory)
		return psprintf("%s, or raise %s.", move, limit_name);
	return psprintf("Raise %s: with any provider, each group's own state must fit in memory.", limit_name);
}

static void
report_excess(const char *limit_name, const char *detail)
{
	ereport(ERROR,
			errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
			errmsg("state of the streaming query needs more memory than %s allows", limit_name),
			errdetail_internal("%s", detail),
			errhint("%s Then call streaming.start_query(); nothing is lost.", remedy(limit_name)));
}

static char *
describe_need(int64 needed, int64 limit)
{
	return psprintf("It needs at least %s, and the limit is %s.", size_text(needed), size_text(limit));
}

void
state_memory_reserve(int64 bytes)
{
	int64 own;
	int64 needed;
	int64 claimed;
	int64 others;

	if (!limits.are_set)
		return;
	own = memory_used() + bytes;
	needed = own + used_by_other_holders(own - bytes);
	if (needed > limits.query)
		report_excess("max_state_bytes", describe_need(needed, limits.query));
	if (needed >= limits.recheck_at)
	{
		read_system_limits();
		limits.recheck_at = needed + RECHECK_BYTES;
	}

	claimed = Max(needed - limits.unclaimed, 0);
	if (own - limits.unclaimed > limits.process)
		report_excess("streaming.max_state_memory", describe_need(own, limits.process + limits.unclaimed));
	if (!memory_claim(claimed, limits.server, &others))
		report_excess("streaming.max_state_memory",
					  others == 0 ? describe_need(needed, limits.server + limits.unclaimed) : psprintf("It needs at least %s, other queries hold %s, and the limit for all is %s.", size_text(needed), size_text(others), size_text(limits.server)));
}
