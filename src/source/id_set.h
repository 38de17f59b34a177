/*
 * Sets of chunk ids, as ranges.  Results are in the current context.
 */
#ifndef STREAMING_ID_SET_H
#define STREAMING_ID_SET_H

/* The end of a range that has none. */
#define ID_END PG_INT64_MAX

typedef struct IdRange
{
	int64 first;
	int64 end; /* exclusive */
} IdRange;

/* Zeroed, it is empty.  Its ranges are in order, and neither empty nor adjacent. */
typedef struct IdSet
{
	int count;
	int room;
	IdRange *ranges;
} IdSet;

/* Adds [first, end), which starts no lower than any range of the set. */
extern void id_set_append(IdSet *set, int64 first, int64 end);

extern IdSet id_set_range(int64 first, int64 end);
extern IdSet id_set_copy(IdSet set);
extern IdSet id_set_union(IdSet a, IdSet b);
extern IdSet id_set_intersect(IdSet a, IdSet b);
extern IdSet id_set_subtract(IdSet a, IdSet b);

/* All the ids, from 0 on, that are not in the set. */
extern IdSet id_set_complement(IdSet set);

/* The ids between two fractions of the way through a set that has an end. */
extern IdSet id_set_slice(IdSet set, double from, double to);

extern bool id_set_is_subset(IdSet part, IdSet whole);
extern void id_set_free(IdSet *set);

#endif
