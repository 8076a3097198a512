/* Goes through every row before training starts. */
#ifndef PROA_TRAIN_AUDIT_H
#define PROA_TRAIN_AUDIT_H

#include "train/data.h"

/* All ranks. Adds any new classes, and gives a hash of the rows' labels and images. */
proa_code proa_audit(proa_data *data, proa_trainee *trainee, const proa_train_options *options,
                     const proa_job *job, uint64_t *out_hash, proa_error *error);

/* Carries a CRC-32 on over more bytes. */
uint32_t proa_crc(uint32_t crc, const void *bytes, size_t size);

#endif
