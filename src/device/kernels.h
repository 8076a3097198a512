/* The kernel registry: which kernel of a device runs a node. */
#ifndef PROA_DEVICE_KERNELS_H
#define PROA_DEVICE_KERNELS_H

#include "device/store.h"

/* Why a device cannot run a node that has not been fused or laid out, or NULL if it can. */
const char *proa_refusal(const proa_device *device, const proa_node *node);

/* Whether a device can change the layout of a value of this dtype. */
bool proa_can_copy(const proa_device *device, proa_dtype dtype);

/* The dtype that a node's elements have for the device: its result's, or one that is borrowed. */
proa_dtype proa_kernel_dtype(const proa_device *device, const proa_node *node);

/* The best kernel for a node on a device, once its operands have their layouts. NULL if none. */
const proa_kernel *proa_kernel_for_layout(const proa_device *device, const proa_node *node);

/* The kernel of a node that has been laid out. On the host the ops' own rules have chosen the
 * layout, which a key must match; there the last resort is the op's reference kernel. On a device
 * it is NULL. */
const proa_kernel *proa_select_kernel(proa_graph *graph, const proa_node *node, bool is_on_host);

/* The name by which an op list knows a node: its op's, or for a map its first primitive's. */
const char *proa_listed_name(const proa_node *node);
const char *proa_public_name(proa_primitive primitive);

/* The largest powers of two, up to 16, that in every run divide a dim, and the address of a value.
 * What comes from a caller or from control flow is aligned only as its elements are. */
int proa_known_factor(const proa_dim *dim);
int proa_known_alignment(const proa_value *value);

/* Runs a transfer, or a copy that changes no layout, by the driver. */
extern const proa_kernel proa_driver_copy;

#endif
