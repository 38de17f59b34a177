/*
 * Choosing the columns by which the sources' rows are dealt to nodes.
 *
 * Sources get their columns one by one.  Those that have none yet count as dealt
 * by all their candidates at once, so a choice that cannot work is mostly given up straight away.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/sysattr.h"
#include "access/transam.h"
#include "catalog/pg_statistic.h"
#include "miscadmin.h"
#include "nodes/value.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/syscache.h"
#include "utils/varlena.h"

#include "runtime/compat.h"
#include "scale/distribution.h"
#include "scale/keys.h"

/* Fewer values than this make uneven shares. */
#define ENOUGH_VALUES 100

/* What the server's planner assumes of a column without statistics. */
#define DEFAULT_VALUES 200

/* For one kind of split; ties among many sources could otherwise take for ever. */
#define TRIALS_PER_SOURCE 100

typedef struct Candidate
{
	AttrNumber column;
	bool is_good;
	bool is_identity;
	double values;
} Candidate;

typedef struct Search
{
	Distribution *distribution;
	const Query *query;
	OutputMode mode;
	List **candidates; /* for each source, the best first */
	SplitKind worst;
	int trials_left;
	MemoryContext scratch;
} Search;

static bool
is_hashable(Oid type)
{
	return OidIsValid(hashing_of(type, InvalidOid).family);
}

AttrNumber
distribution_column_named(Oid relid, const char *name)
{
	AttrNumber column = get_attnum(relid, name);
	List *identifiers;

	if (column == InvalidAttrNumber && SplitIdentifierString(pstrdup(name), '.', &identifiers) && list_length(identifiers) == 1)
		column = get_attnum(relid, linitial(identifiers));
	if (column <= 0)
		ereport(ERROR,
				errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("column \"%s\" of source \"%s\" does not exist", name, get_rel_name(relid)),
				errhint("Give distribute_by the name of one column for each source, in the order of the sources. Write its capitals as the table has them."));
	if (!is_hashable(get_atttype(relid, column)))
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot distribute source \"%s\" by column \"%s\"", get_rel_name(relid), get_attname(relid, column, false)),
				errdetail("Type %s has no hash function.", format_type_be(get_atttype(relid, column))),
				errhint("Choose another column."));
	return column;
}

/* A number that grows with the table counts as more than any other. */
static double
distinct_values(Relation table, AttrNumber column)
{
	HeapTuple tuple = SearchSysCache3(STATRELATTINH, ObjectIdGetDatum(RelationGetRelid(table)), Int16GetDatum(column),
									  BoolGetDatum(table->rd_rel->relkind == RELKIND_PARTITIONED_TABLE));

	if (!HeapTupleIsValid(tuple))
		return DEFAULT_VALUES;

	double values = ((Form_pg_statistic) GETSTRUCT(tuple))->stadistinct;

	ReleaseSysCache(tuple);
	return values < 0 ? -values * (double) PG_INT64_MAX : values > 0 ? values :
																	   DEFAULT_VALUES;
}

/* A publication's row filter takes no other. */
static bool
suits_row_filter(Form_pg_attribute column)
{
	return column->atttypid < FirstNormalObjectId && column->attcollation < FirstNormalObjectId && column->attgenerated == '\0';
}

static int
compare_candidates(const ListCell *first, const ListCell *second)
{
	const Candidate *a = lfirst(first);
	const Candidate *b = lfirst(second);

	if (a->is_good != b->is_good)
		return b->is_good - a->is_good;
	if (a->values != b->values)
		return a->values < b->values ? 1 : -1;
	return a->is_identity != b->is_identity ? b->is_identity - a->is_identity : a->column - b->column;
}

static List *
candidates_of(const SourceSpec *source)
{
	Relation table = relation_open(source->relid, AccessShareLock);
	Bitmapset *identity = RelationGetIndexAttrBitmap(table, INDEX_ATTR_BITMAP_IDENTITY_KEY);
	List *candidates = NIL;

	for (int i = 0; i < RelationGetNumberOfAttributes(table); i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(table), i);

		if (column->attisdropped || !is_hashable(column->atttypid))
			continue;

		Candidate *candidate = palloc(sizeof(Candidate));

		candidate->column = column->attnum;
		candidate->is_identity = bms_is_member(column->attnum - FirstLowInvalidHeapAttributeNumber, identity);
		candidate->values = candidate->is_identity && bms_num_members(identity) == 1 ? (double) PG_INT64_MAX : distinct_values(table, column->attnum);

		/* All of today's rows have one date.  An update can be dealt only by what identifies its old row. */
		candidate->is_good = suits_row_filter(column) && candidate->values >= ENOUGH_VALUES && column->atttypid != BOOLOID &&
							 column->atttypid != DATEOID && (!source->retracts || identity == NULL || candidate->is_identity);
		candidates = lappend(candidates, candidate);
	}
	relation_close(table, NoLock);
	list_sort(candidates, compare_candidates);
	return candidates;
}

static bool
splits_well(Search *search)
{
	MemoryContext outer = MemoryContextSwitchTo(search->scratch);
	SplitKind kind = split_select(search->distribution, search->query, search->mode).kind;

	MemoryContextSwitchTo(outer);
	MemoryContextReset(search->scratch);
	return kind <= search->worst;
}

static Bitmapset *
columns_among(List *candidates)
{
	Bitmapset *columns = NULL;
	ListCell *cell;

	foreach(cell, candidates)
		columns = bms_add_member(columns, ((Candidate *) lfirst(cell))->column);
	return columns;
}

/* Finds the first of a source's candidates with which the later sources find theirs, by halving the list. */
static bool
choose_among(Search *search, int source, List *candidates)
{
	Distribution *distribution = search->distribution;
	Bitmapset *before = distribution->possible[source];
	int half = list_length(candidates) / 2;
	bool found;

	distribution->possible[source] = columns_among(candidates);
	if (candidates == NIL || search->trials_left-- <= 0 || !splits_well(search))
		found = false;
	else if (half > 0)
		found = choose_among(search, source, list_truncate(list_copy(candidates), half)) || choose_among(search, source, list_copy_tail(candidates, half));
	else
	{
		distribution->columns[source] = ((Candidate *) linitial(candidates))->column;
		found = source + 1 == distribution->nsources || choose_among(search, source + 1, search->candidates[source + 1]);
	}
	distribution->possible[source] = before;
	return found;
}

/* The columns that are not read are all alike to the query.  A source with no good column has to make do. */
static List *
worth_trying(List *candidates, const Bitmapset *read, bool only_good)
{
	List *kept = NIL;
	ListCell *cell;

	foreach(cell, candidates)
	{
		const Candidate *candidate = lfirst(cell);

		if (kept == NIL || (bms_is_member(candidate->column, read) && (!only_good || candidate->is_good == ((Candidate *) linitial(kept))->is_good)))
			kept = lappend(kept, lfirst(cell));
	}
	return kept;
}

bool
distribution_choose(Distribution *distribution, const QueryPlan *plan, const Query *prepared, SplitKind worst)
{
	Search search = {distribution, prepared, plan->mode, palloc(sizeof(List *) * distribution->nsources),
					 .scratch = AllocSetContextCreate(CurrentMemoryContext, "streaming split trial", ALLOCSET_DEFAULT_SIZES)};
	bool found = false;

	distribution->possible = palloc(sizeof(Bitmapset *) * distribution->nsources);

	/* The first pass takes only good columns: even shares are worth a second stage. */
	for (int pass = 0; pass < 2 && !found; pass++)
	{
		for (int i = 0; i < distribution->nsources; i++)
		{
			search.candidates[i] = worth_trying(candidates_of(&distribution->sources[i]), plan->source_columns[i], pass == 0);
			distribution->possible[i] = columns_among(search.candidates[i]);
		}
		for (search.worst = SPLIT_DISJOINT; search.worst <= worst && !found; search.worst++)
		{
			search.trials_left = TRIALS_PER_SOURCE * distribution->nsources;
			found = choose_among(&search, 0, search.candidates[0]);
		}
	}
	MemoryContextDelete(search.scratch);
	if (found)
		distribution->possible = NULL;
	return found;
}
