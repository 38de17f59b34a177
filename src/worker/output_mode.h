/*
 * The names of the output modes.
 */
#ifndef STREAMING_WORKER_OUTPUT_MODE_H
#define STREAMING_WORKER_OUTPUT_MODE_H

#include "plan/plan.h"

extern OutputMode output_mode_parse(const char *text);
extern const char *output_mode_name(OutputMode mode);

#endif
