/*
 * Reading a batch's sources, alone or with the other members of a crew.
 *
 * The sources are cut into morsels, which are numbered in the order in which one
 * process would read them.
 */
#include "postgres.h"

#include "port/atomics.h"

#include "operator/fragment.h"
#include "plan/placement.h"
#include "plan/sharing.h"
#include "plan/steps.h"
#include "runtime/crew.h"
#include "state/remote/holders.h"

/* Enough to hide the start of a scan, and few enough that the members end together. */
#define MORSEL_ROWS 16384
#define MAX_MORSELS 100000
#define MAX_RUN_MORSELS 8

typedef struct SourcePost
{
	Morsels morsels;
	pg_atomic_uint64 rows_read;
} SourcePost;

/* The traffic follows the sources. */
typedef struct BatchPost
{
	uint32 signature;
	bool is_dealt; /* do the members take morsels in turn, and not as they are free? */
	int nsources;
	SourcePost sources[FLEXIBLE_ARRAY_MEMBER];
} BatchPost;

static Size
post_size(int nsources)
{
	return CACHELINEALIGN(offsetof(BatchPost, sources) + nsources * sizeof(SourcePost));
}

bool
plan_can_be_shared(const QueryPlan *plan)
{
	return plan->planner->placement != NULL && plan->planner->placement->obstacle == NULL;
}

static int
count_morsels(const Placement *placement, const BatchInput *input, int index)
{
	Source *source = list_nth(input->sources, index);
	int64 rows = input->ends[index].rows - input->starts[index].rows;

	if (rows == 0 || placement->leader_reads || !source->methods->can_split(source, input->starts[index], input->ends[index]))
		return 1;
	return (int) Max(Min(rows / MORSEL_ROWS, MAX_MORSELS), crew_size());
}

void
plan_post_batch(const QueryPlan *plan, const BatchInput *input)
{
	const Placement *placement = plan->planner->placement;
	int nsources = list_length(input->sources);
	BatchPost *post = crew_post(CREW_EXCHANGE, post_size(nsources) + traffic_shared_size());
	int end = 0;

	post->signature = placement->signature;
	post->is_dealt = true;
	post->nsources = nsources;
	for (int i = 0; i < nsources; i++)
	{
		int count = count_morsels(placement, input, i);

		post->sources[i].morsels = (Morsels){end, end + count};
		pg_atomic_init_u64(&post->sources[i].rows_read, 0);
		post->is_dealt &= count <= crew_size();
		end += count;
	}
	traffic_set_up((char *) post + post_size(nsources));
}

void
sharing_begin_batch(QueryPlan *plan)
{
	Placement *placement = plan->planner->placement;

	if (placement != NULL)
		placement->traffic = NULL;
	if (!crew_shares_batch())
		return;

	BatchPost *post = crew_posted(CREW_EXCHANGE);

	if (!plan_can_be_shared(plan) || post->signature != placement->signature)
		ereport(ERROR,
				errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("could not share a batch of streaming query \"%s\"", plan->planner->request->name),
				errdetail("A function that it uses changed while its processes were planning."));
	placement->post = post;
	placement->traffic = traffic_begin((char *) post + post_size(post->nsources), placement->ports, placement->spreads_state ? state_holders : 1);
}

void
sharing_end_batch(QueryPlan *plan)
{
	Placement *placement = plan->planner->placement;

	if (placement == NULL || placement->traffic == NULL)
		return;
	traffic_end(placement->traffic);
	placement->traffic = NULL;
}

typedef struct MorselReader
{
	QueryPlan *plan;
	const BatchInput *input;
	Placement *placement;
	List *fragments;	/* the operators of those that come before any state */
	bool in_long_runs;	/* does one of them pay for a static table each time that it runs? */
	SourceStats *stats; /* for each source */
} MorselReader;

static void
find_fragments(MorselReader *reader)
{
	ListCell *op;
	ListCell *cell;

	forboth(op, reader->plan->operators, cell, reader->plan->planner->operator_nodes)
	{
		const PlanNode *node = lfirst(cell);

		if (node == NULL || node->kind != NODE_FRAGMENT || node->depth > 0 || ((const FragmentNode *) node)->whole)
			continue;
		reader->fragments = lappend(reader->fragments, lfirst(op));
		if (!reader->placement->post->is_dealt && reads_tables(((const FragmentNode *) node)->query))
			reader->in_long_runs |= !fragment_prepare(lfirst(op));
	}
}

/* Returns whether their rows took room: at an exchange, or as the input of a fragment. */
static bool
read_morsels(MorselReader *reader, int index, Morsels morsels)
{
	const BatchInput *input = reader->input;
	Source *source = list_nth(input->sources, index);
	SourcePost *post = &reader->placement->post->sources[index];
	SourcePart part = {morsels.first - post->morsels.first, morsels.end - post->morsels.first, post->morsels.end - post->morsels.first};
	SourceStats stats;
	bool took_room = false;
	ListCell *cell;

	traffic_enter(reader->placement->traffic, morsels);
	plan_enter_source(reader->plan, index);
	source->methods->read_part(source, input->starts[index], input->ends[index], part, reader->plan->source_inputs[index], &stats);

	/* A fragment that PostgreSQL runs would else give the rows of all this member's morsels at the end. */
	foreach(cell, reader->fragments)
	{
		took_room |= fragment_drain(lfirst(cell));
		fragment_forget(lfirst(cell));
	}
	source_stats_add(&reader->stats[index], &stats);
	pg_atomic_fetch_add_u64(&post->rows_read, stats.rows);
	return traffic_leave(reader->placement->traffic) || took_room;
}

/* Neighbouring rows share their groups, such as windows, which two members would each have to make.  Short runs at the end keep them level. */
static int
longer_run(int run, int morsels_left)
{
	return Max(Min(Min(2 * run, MAX_RUN_MORSELS), morsels_left / (2 * crew_size())), 1);
}

static void
read_my_share(MorselReader *reader, int index)
{
	const Placement *placement = reader->placement;
	Morsels all = placement->post->sources[index].morsels;

	if (placement->post->is_dealt)
	{
		if (all.first + crew_member() < all.end)
			(void) read_morsels(reader, index, (Morsels){all.first + crew_member(), all.first + crew_member() + 1});
		return;
	}

	int run = reader->in_long_runs ? (all.end - all.first - 1) / crew_size() + 1 : 1;

	for (;;)
	{
		Morsels morsels = traffic_claim(placement->traffic, run, all.end);

		if (morsels.first == morsels.end)
			return;

		bool took_room = read_morsels(reader, index, morsels);

		if (!reader->in_long_runs)
			run = took_room ? 1 : longer_run(run, all.end - morsels.end);
	}
}

static void
read_shared(MorselReader *reader)
{
	const BatchInput *input = reader->input;
	BatchPost *post = reader->placement->post;

	find_fragments(reader);
	for (int i = 0; i < post->nsources; i++)
		read_my_share(reader, i);
	if (crew_member() != CREW_LEADER)
		return;
	traffic_await_morsels(reader->placement->traffic, post->sources[post->nsources - 1].morsels.end);
	for (int i = 0; i < post->nsources; i++)
	{
		Source *source = list_nth(input->sources, i);

		source->methods->end_parts(source, input->starts[i], input->ends[i], (int64) pg_atomic_read_u64(&post->sources[i].rows_read));
	}
}

SourceStats *
plan_read_sources(QueryPlan *plan, const BatchInput *input)
{
	SourceStats *stats = palloc(sizeof(SourceStats) * list_length(input->sources));
	ListCell *cell;

	for (int i = 0; i < list_length(input->sources); i++)
		stats[i] = NO_SOURCE_STATS;
	if (crew_shares_batch())
	{
		read_shared(&(MorselReader){plan, input, plan->planner->placement, .stats = stats});
		return stats;
	}
	foreach(cell, input->sources)
	{
		Source *source = lfirst(cell);
		int i = foreach_current_index(cell);

		plan_enter_source(plan, i);
		source->methods->read(source, input->starts[i], input->ends[i], plan->source_inputs[i], &stats[i]);
	}
	return stats;
}
