/* Wide 1x1 convolutions by one level of Strassen's method, in Winograd's form: seven products of
 * halves do the work of eight. The two halves of the rows are the pixels of each pair of
 * neighbours.
 *
 * The method adds unlike elements, so the small would drown in the errors of the large. At load
 * each row and column of the weights is therefore scaled to one size, by a power of two. In a run,
 * two pixels that differ much in size, or are not both finite, are each paired with zeros instead.
 */
#ifndef PROA_BACKEND_CPU_STRASSEN_H
#define PROA_BACKEND_CPU_STRASSEN_H

#include "backend/cpu/product.h"

typedef struct proa_strassen {
    proa_packed b; /* the seven factors one below another, each with half the rows and columns */
    int64_t most_pairs;
    float *row_scales, *column_scales, *bias;
} proa_strassen;

/* Packs and absorbs a 1x1 convolution's weights, or gives NULL if the plain product is better.
 * Returns false if memory runs out. */
bool proa_prepare_strassen(proa_preparation *preparation, const proa_strassen **out_strassen);

int64_t proa_strassen_scratch(const proa_strassen *s); /* in floats */

/* proa_multiply. The first row is an even pixel of an image, and the rest are of that image. A
 * panel stands for its own columns, and for those that are half the matrix further on. */
void proa_multiply_by_strassen(const proa_product *product, const proa_strassen *s,
                               proa_range panels, float *scratch);

#endif
