/* Runs subgraphs through an engine's table. */
#ifndef PROA_DEVICE_ENGINE_H
#define PROA_DEVICE_ENGINE_H

#include "device/store.h"
#include "graph/partition.h"

/* For each subgraph, not counting those that are running. */
enum { PROA_KEPT_EXECUTABLES = 16 };

/* Copies a plug-in's table, and checks that it is complete. */
proa_code proa_engine_adopt(proa_engine *ours, const proa_engine *theirs, proa_error *error);

/* The kernel of its nodes. */
proa_kernel proa_engine_kernel(const proa_engine *engine);

#endif
