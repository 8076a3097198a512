/* The folder that a run writes. */
#ifndef PROA_TRAIN_OUTPUT_H
#define PROA_TRAIN_OUTPUT_H

#include "train/trainee.h"

#include <dirent.h>

/* A zeroed one can be released. */
typedef struct proa_output_folder {
    const char *path, *checkpoint, *curve, *settings; /* in the trainee's heap */
    DIR *lock;
    bool is_new;
} proa_output_folder;

/* Makes the folder, and keeps other runs out of it. Refuses one where something would be lost. */
proa_code proa_output_claim(proa_output_folder *folder, const char *path, proa_trainee *trainee,
                            bool resumes, proa_error *error);

/* Removes it again if it was made here and is still empty. */
void proa_output_release(proa_output_folder *folder);

/* Writes the program, the weights and the inference.yml. */
proa_code proa_output_save(const proa_output_folder *folder, const proa_trainee *trainee,
                           proa_error *error);

#endif
