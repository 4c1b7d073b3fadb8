/* tensorwell's C interface: any part of any tensor, with the same bytes as in every other language.
 *
 * The header is C99. Later releases only add to it, so a program that was linked against this
 * libtensorwell.so.1 runs with any later one.
 *
 * A call that can fail returns NULL if it succeeds, and otherwise an error, which you must free.
 * Call it on a thread with at least 1 MiB of stack, which deeply nested recipes need.
 * All text is UTF-8 and ends with a zero. None of the output is fit for secrets.
 */
#ifndef TENSORWELL_H
#define TENSORWELL_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A tensor, or a slice of one. It holds no values. Threads may share it until it is closed. */
typedef struct tw_tensor tw_tensor;
typedef struct tw_error tw_error;

/* Opens a recipe such as "float32[1000,64] normal seed=42", and generates nothing yet. `slice` is
 * a NumPy index such as "10:20,:8", or NULL for the whole tensor. On failure, `*out` is NULL. */
tw_error* tw_open(const char* recipe, const char* slice, tw_tensor** out);

/* The same for the tensor called `name` in a plan. `plan_text` is the JSON, not a file's name. */
tw_error* tw_open_in_plan(const char* plan_text, const char* name, const char* slice,
                          tw_tensor** out);

/* Fills `out` with the slice's elements from `first_element` on, row-major and little-endian. It
 * works on the calling thread. `byte_count` must cover whole elements, and end inside the slice.
 * `out` needs no alignment, and may be NULL only if `byte_count` is 0. */
tw_error* tw_read(const tw_tensor* t, uint64_t first_element, void* out, size_t byte_count);

/* These three describe the slice. Given NULL, they return -1, NULL and 0. The shape lasts until the
 * tensor is closed, and is not NULL even if the rank is 0. */
int tw_rank(const tw_tensor* t);
const int64_t* tw_shape(const tw_tensor* t);
uint64_t tw_byte_size(const tw_tensor* t);

/* The dtype's name, and the recipe of the whole tensor with its defaults and operands written out,
 * which tw_open accepts. Both last until the tensor is closed. Given NULL, they return NULL. */
const char* tw_dtype(const tw_tensor* t);
const char* tw_recipe(const tw_tensor* t);

/* Does nothing if `t` is NULL. */
void tw_close(tw_tensor* t);

/* One line that names the cause, which lasts until the error is freed. Empty if `e` is NULL. */
const char* tw_error_message(const tw_error* e);

/* Does nothing if `e` is NULL. */
void tw_error_free(tw_error* e);

/* The library's release, as "MAJOR.MINOR.PATCH". */
const char* tw_version(void);

#ifdef __cplusplus
}
#endif

#endif
