/*
 * The inside of the operator for window functions in order of event time.
 *
 * A partition's rows are numbered from 0 as the watermark passes them.  Work on
 * aggregates and output is queued, so that it runs a vector at a time whatever
 * the partitions' sizes.
 */
#ifndef STREAMING_FRAMES_FRAMES_H
#define STREAMING_FRAMES_FRAMES_H

#include "operator/aggregate_set.h"
#include "operator/change_sorter.h"
#include "operator/frames/waiting.h"
#include "vector/spool.h"

#define PAGE_ROWS 32
#define CACHED_PAGES 64

typedef struct LogRow
{
	Timestamp time; /* DT_NOEND for NULL */
	int64 group;	/* of peers, from 1 */
	Bytes inputs;	/* the columns that the calls read */
	Bytes whole;	/* may be empty once it is output */
} LogRow;

/* How a partition's stored value starts. */
typedef struct PartitionHead
{
	uint32 format;
	uint32 nframes;
	int64 count;
	int64 output; /* the rows before this one are output */
	int64 kept;	  /* the first that is still needed */
	int64 tail;	  /* the first that is in the value itself; those before it are in pages */
	Timestamp last_time;
	int64 last_group;
	int64 output_group; /* of the last row that was output, */
	int64 output_rank;	/* and its rank */
	int64 closes;
} PartitionHead;

/* The frame of the last row that was output is [low, high).  The back state covers [middle, end). */
typedef struct FrameCursors
{
	int64 low;
	int64 high;
	int64 middle;
	int64 end;
} FrameCursors;

typedef struct Partition
{
	PartitionHead head;
	Bytes key;
	uint32 hash;
	bool is_stored;
	int64 expiry; /* STATE_ABSENT if it is to go */
	FrameCursors *cursors;
	char **backs;  /* a live state for each frame that has one */
	Bytes *picked; /* for each call: the inputs of the nth row of a running frame */
	LogRow *rows;  /* from head.tail on */
} Partition;

/* The calls that have the same edges, and aggregate in the same way. */
typedef struct Frame
{
	int number;
	const FrameCall *shape;
	FmgrInfo in_range[2]; /* for its start and end */
	bool combines;
	List *aggrefs;
	AggregateSet *set; /* NULL if it has no aggregates */
	Size live_size;
	Vector *results;

	/* Queued rows are added to their states before the queued merges run. */
	int nadds;
	char *add_to[VECTOR_ROWS];
	Bytes added[VECTOR_ROWS];
	int nmerges;
	char *merge_into[VECTOR_ROWS];
	char *merge_from[VECTOR_ROWS];
	char *current; /* for the row that is being computed */
	char *finished[VECTOR_ROWS];

	/* Of the current partition: suffixes[i] covers [first_suffix + i, middle). */
	int64 first_suffix;
	int64 end_suffix;
	char *suffixes[2 * PAGE_ROWS + 1];
} Frame;

typedef struct Call
{
	const FrameCall *spec;
	Frame *frame;
	int aggregate;	/* among the frame's */
	Vector results; /* unless it is an aggregate */
	Bytes *sources; /* for each queued row, the inputs that hold its value */
	bool *falls_back;
} Call;

typedef struct CachedPage
{
	const Partition *partition;
	int64 first;
	int64 end;
	LogRow *rows;
} CachedPage;

typedef struct Frames
{
	Operator base;
	const FramesSpec *spec;
	WaitingRows waiting;
	RowConsumer due;
	RecordType *key_type;
	RankOrder *order;
	ChangeSorter *sorter;

	int nframes;
	Frame **frames;
	Call *calls;
	bool replays; /* can one row take much memory? */
	int64 most_lag;

	/* The inputs are some of the columns.  "view" shows them at their places among all. */
	int ninputs;
	int *input_columns;
	RecordType *input_type;
	Rows *inputs;
	Rows view;
	Bytes null_inputs;

	Rows *output;
	Bytes queued[VECTOR_ROWS];

	MemoryContext caller_memory;
	MemoryContext vector_memory; /* stored values, while their keys are visited */
	MemoryContext work_memory;	 /* partitions and live states, until they are saved */
	MemoryContext page_memory;
	CachedPage pages[CACHED_PAGES];
	StringInfoData buffer; /* in the work memory, while partitions are saved */
	int nunsaved;
	Partition *unsaved[VECTOR_ROWS];

	/* The last row of the last sorted vector, whose partition may go on in the next. */
	MemoryContext last_memory;
	Bytes last_key;
	uint32 last_hash;
	Rows *last_row;

	bool is_waking; /* is the store of partitions being visited? */
	Spool *woken;	/* what is to be put there afterwards */
} Frames;

static inline StateStore *
frames_store(const Frames *frames, int store)
{
	return frames->base.state->stores[store];
}

static inline bool
is_running(const Frame *frame)
{
	return frame->shape->start.kind == EDGE_UNBOUNDED;
}

/* Is its row the same for all of a partition? */
static inline bool
picks_once(const Call *call)
{
	return call->spec->kind == CALL_NTH_VALUE && call->spec->start.kind == EDGE_UNBOUNDED;
}

static inline bool
has_back_state(const Frame *frame)
{
	return frame->set != NULL && (frame->combines || is_running(frame));
}

/* partition.c.  "value" may have NULL data, and must last as long as the partition. */
extern Partition *partition_load(Frames *frames, Bytes key, uint32 hash, Bytes value, int more_rows);
extern void partition_append(Frames *frames, Partition *partition, LogRow row);
extern PartitionHead partition_head_of(Bytes value);

/* Writes its new pages, removes those that it no longer needs, and returns its value.  "backs" are stored states. */
extern Bytes partition_store(Frames *frames, Partition *partition, const Bytes *backs);
extern void partition_remove_pages(Frames *frames, Bytes key);

/* What the frame's aggregates give for the rows from "boundary" to its middle. */
extern void suffix_write(Frames *frames, const Partition *partition, const Frame *frame, int64 boundary, Bytes state);
extern Bytes suffix_read(Frames *frames, const Partition *partition, const Frame *frame, int64 boundary);
extern void suffix_remove(Frames *frames, const Partition *partition, const Frame *frame, int64 boundary);

/* With "may_flush" this can run all queued work, which voids the rows that it gave before. */
extern const LogRow *partition_paged_row(Frames *frames, const Partition *partition, int64 number, bool may_flush);
extern void pages_forget(Frames *frames);

static inline const LogRow *
partition_row(Frames *frames, const Partition *partition, int64 number, bool may_flush)
{
	if (likely(number >= partition->head.tail))
		return &partition->rows[number - partition->head.tail];
	return partition_paged_row(frames, partition, number, may_flush);
}

/* sliding.c.  Moves a frame to the next row to be output, and queues the work for frame->current. */
extern void frame_advance(Frames *frames, Frame *frame, Partition *partition, const LogRow *row);
extern void frame_flush(Frames *frames, Frame *frame);
extern char *frame_new_state(Frames *frames, const Frame *frame);

/* calls.c */
extern void calls_init(Frames *frames);
extern void calls_queue_next_row(Frames *frames, Partition *partition);
extern void calls_flush(Frames *frames);

#endif
