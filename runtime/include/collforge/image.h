/* What the build records of an op. It generates `const cf_image cf_image_<op>` for each. */
#ifndef COLLFORGE_IMAGE_H
#define COLLFORGE_IMAGE_H

#ifdef __cplusplus
extern "C" {
#endif

typedef struct cf_image {
    const unsigned char *begin; /* the fatbin, in the section .nv_fatbin; NULL if skipped */
    const unsigned char *end;
    unsigned cuda_version;   /* of the toolkit: 13000 for 13.0 */
    unsigned min_cc;         /* from op.ini: 70 for 7.0 */
    unsigned max_cc;         /* 0 for no limit */
    const char *skip_reason; /* why the op was skipped, or NULL */
} cf_image;

#ifdef __cplusplus
}
#endif

#endif
