/* Writes a tensor's raw bytes to standard output, a piece at a time.
 *
 *   cc main.c $(pkg-config --cflags --libs tensorwell) -o example
 *   ./example 'float32[1000,64] normal seed=42' 10:20,:8 | sha256sum
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <tensorwell.h>

static void fail(const char* message) {
  fprintf(stderr, "%s\n", message);
  exit(1);
}

static void check(tw_error* error) {
  if (error != NULL) fail(tw_error_message(error));
}

int main(int argc, char** argv) {
  if (argc != 2 && argc != 3) fail("usage: example RECIPE [SLICE]");
  tw_tensor* tensor;
  check(tw_open(argv[1], argc == 3 ? argv[2] : NULL, &tensor));

  uint64_t count = 1;
  for (int axis = 0; axis < tw_rank(tensor); ++axis) count *= (uint64_t)tw_shape(tensor)[axis];
  fprintf(stderr, "%" PRIu64 " elements of %s\n", count, tw_recipe(tensor));

  const size_t element_bytes = count == 0 ? 1 : tw_byte_size(tensor) / count;
  const size_t piece = 1024;
  void* buffer = malloc(piece * element_bytes);
  if (buffer == NULL) fail("out of memory");
  for (uint64_t first = 0; first < count; first += piece) {
    const size_t bytes = (count - first < piece ? count - first : piece) * element_bytes;
    check(tw_read(tensor, first, buffer, bytes));
    if (fwrite(buffer, 1, bytes, stdout) != bytes) fail("cannot write");
  }
  free(buffer);
  tw_close(tensor);
  if (fflush(stdout) != 0) fail("cannot write");
  return 0;
}
