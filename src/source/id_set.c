/*
 * Set operations on sorted ranges, each in one pass.
 */
#include "postgres.h"

#include "source/id_set.h"

void
id_set_append(IdSet *set, int64 first, int64 end)
{
	IdRange *last = set->count > 0 ? &set->ranges[set->count - 1] : NULL;

	if (first >= end)
		return;
	if (last != NULL && first <= last->end)
	{
		last->end = Max(last->end, end);
		return;
	}
	if (set->count == set->room)
	{
		Size size = (set->room * (Size) 2 + 4) * sizeof(IdRange);

		set->ranges = set->ranges ? repalloc(set->ranges, size) : palloc(size);
		set->room = size / sizeof(IdRange);
	}
	set->ranges[set->count++] = (IdRange){first, end};
}

IdSet
id_set_range(int64 first, int64 end)
{
	IdSet set = {0};

	id_set_append(&set, first, end);
	return set;
}

IdSet
id_set_copy(IdSet set)
{
	return id_set_union(set, (IdSet){0});
}

IdSet
id_set_union(IdSet a, IdSet b)
{
	IdSet result = {0};
	int i = 0;
	int j = 0;

	while (i < a.count || j < b.count)
	{
		bool from_a = j == b.count || (i < a.count && a.ranges[i].first < b.ranges[j].first);
		IdRange next = from_a ? a.ranges[i++] : b.ranges[j++];

		id_set_append(&result, next.first, next.end);
	}
	return result;
}

IdSet
id_set_intersect(IdSet a, IdSet b)
{
	IdSet result = {0};
	int i = 0;
	int j = 0;

	while (i < a.count && j < b.count)
	{
		id_set_append(&result, Max(a.ranges[i].first, b.ranges[j].first), Min(a.ranges[i].end, b.ranges[j].end));
		if (a.ranges[i].end < b.ranges[j].end)
			i++;
		else
			j++;
	}
	return result;
}

IdSet
id_set_complement(IdSet set)
{
	IdSet result = {0};
	int64 first = 0;

	for (int i = 0; i < set.count; i++)
	{
		id_set_append(&result, first, set.ranges[i].first);
		first = set.ranges[i].end;
	}
	id_set_append(&result, first, ID_END);
	return result;
}

IdSet
id_set_subtract(IdSet a, IdSet b)
{
	IdSet others = id_set_complement(b);
	IdSet result = id_set_intersect(a, others);

	id_set_free(&others);
	return result;
}

bool
id_set_is_subset(IdSet part, IdSet whole)
{
	int j = 0;

	for (int i = 0; i < part.count; i++)
	{
		while (j < whole.count && whole.ranges[j].end < part.ranges[i].end)
			j++;
		if (j == whole.count || whole.ranges[j].first > part.ranges[i].first)
			return false;
	}
	return true;
}

void
id_set_free(IdSet *set)
{
	if (set->ranges != NULL)
		pfree(set->ranges);
	*set = (IdSet){0};
}

IdSet
id_set_slice(IdSet set, double from, double to)
{
	IdSet slice = {0};
	int64 size = 0;

	for (int i = 0; i < set.count; i++)
		size += set.ranges[i].end - set.ranges[i].first;

	int64 skip = (int64) ((double) size * from);
	int64 left = (to < 1 ? (int64) ((double) size * to) : size) - skip;

	for (int i = 0; i < set.count && left > 0; i++)
	{
		int64 length = set.ranges[i].end - set.ranges[i].first;
		int64 taken = Min(length - skip, left);

		if (taken > 0)
		{
			id_set_append(&slice, set.ranges[i].first + skip, set.ranges[i].first + skip + taken);
			left -= taken;
		}
		skip = Max(skip - length, 0);
	}
	return slice;
}
