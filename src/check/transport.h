#ifndef PROA_CHECK_TRANSPORT_H
#define PROA_CHECK_TRANSPORT_H

#include "check/findings.h"

/* Tries a device's memory, copies, streams and events. */
void proa_check_transport(const proa_device *device, proa_findings *findings);

#endif
