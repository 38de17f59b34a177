/*
 * Which errors are about a row, and the count of the rows that were skipped for them.
 */
#ifndef STREAMING_SKIPPED_H
#define STREAMING_SKIPPED_H

#define SKIPPED_MESSAGE_BYTES 256

/* Some rows, and the error of the first. */
typedef struct SkippedRows
{
	int64 count;
	int sqlstate;
	char message[SKIPPED_MESSAGE_BYTES];
} SkippedRows;

extern bool is_data_error(const ErrorData *error);

/* Forgets the rows of a batch that was rolled back. */
extern void skipped_begin_batch(void);

/* Counts a row that this batch sets aside. */
extern void skipped_note(const ErrorData *error);

extern int64 skipped_in_batch(void);

/* Moves a batch's rows from a partition worker's count to its leader's. */
extern SkippedRows skipped_hand_over(void);
extern void skipped_take_over(const SkippedRows *rows);

/* Returns the batch's count, and starts anew.  It logs at most once a minute. */
extern int64 skipped_end_batch(void);

#endif
