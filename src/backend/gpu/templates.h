/* The texts of the files in templates/, and of ops/terms.h, which the build turns into arrays. */
#ifndef PROA_BACKEND_GPU_TEMPLATES_H
#define PROA_BACKEND_GPU_TEMPLATES_H

extern const char proa_template_add_splits[];
extern const char proa_template_attention[];
extern const char proa_template_depthwise[];
extern const char proa_template_epilogue[];
extern const char proa_template_fft_lines[];
extern const char proa_template_gather[];
extern const char proa_template_iota[];
extern const char proa_template_layer_norm[];
extern const char proa_template_map[];
extern const char proa_template_pad[];
extern const char proa_template_plain_conv[];
extern const char proa_template_plain_matmul[];
extern const char proa_template_pool[];
extern const char proa_template_prelude[];
extern const char proa_template_product[];
extern const char proa_template_product_result[];
extern const char proa_template_reduce[];
extern const char proa_template_resample[];
extern const char proa_template_resize[];
extern const char proa_template_sample[];
extern const char proa_template_scalars[];
extern const char proa_template_softmax[];
extern const char proa_template_teams[];
extern const char proa_template_tensor_cores[];
extern const char proa_template_turn[];
extern const char proa_template_window[];
extern const char proa_template_terms[];

#endif
