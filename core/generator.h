#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "tensorwell/core/cancellation.h"
#include "tensorwell/core/spec.h"
#include "tensorwell/core/window.h"

namespace tensorwell {

// What reading a range takes, known before any of it is done. The figures saturate.
struct Cost {
  // In units of one plain 32-bit word (roughly a third of a nanosecond), counting whatever a
  // sequential recipe must pass over.
  uint64_t work = 0;
  // The most that the reader and its generator hold on the heap, besides the caller's buffer:
  // parameter tensors, tables, rows or a permutation that are built whole, and the objects
  // themselves.
  uint64_t memory_bytes = 0;
  // Of that, what the generator holds, which all its readers share.
  uint64_t generator_bytes = 0;
  // Of that, what a sequential reader takes only when it is first filled.
  uint64_t cursor_bytes = 0;
};

class Reader;

namespace internal {
class StoredBytes;
}

// A validated, immutable spec. Cheap to copy, and safe to share between threads.
//
//   TW_ASSIGN_OR_RETURN(Generator generator, Generator::Create(spec));
//   TW_ASSIGN_OR_RETURN(Reader reader, generator.Open(window));
//   TW_RETURN_IF_ERROR(reader.Fill(0, std::as_writable_bytes(std::span(values))));
//
// None of its output is fit for secrets.
class Generator {
 public:
  // INVALID_ARGUMENT names the field, the value and the remedy; a version that this release does
  // not have is UNIMPLEMENTED. Time and memory are linear in the spec's size, not the tensor's.
  static absl::StatusOr<Generator> Create(Spec spec);

  // The spec with its defaults spelt out: distribution, parameters, engine, and a name's stream.
  const Spec& spec() const;
  std::string recipe() const;
  uint64_t element_count() const;

  // The first counter that the tensor does not use. A tensor that starts there cannot overlap it.
  // Where a profile's draw rejects, it may be past the end, which the second never is.
  Counter next_counter() const;
  Counter least_next_counter() const;

  // Exactly where a profile's framework would start its next draw, or else the next counter. Where
  // a draw rejects, this takes a pass over the tensor. Refuses a profile that has no offset.
  absl::StatusOr<Position> FindNextPosition(const Cancellation* cancellation = nullptr) const;

  // Refuses a window that leaves the tensor, or holds 2^63 bytes or more. Does no heavy work.
  absl::StatusOr<Reader> Open(const Window& window = {}) const;

  // For the library's own use: as Open, but the reader takes the tensor's bytes from `stored`.
  absl::StatusOr<Reader> OpenStored(std::shared_ptr<const internal::StoredBytes> stored,
                                    const Window& window) const;

 private:
  friend class Reader;
  struct State;
  explicit Generator(std::shared_ptr<const State> state);

  std::shared_ptr<const State> state_;
};

// Produces any part of one window, as little-endian row-major bytes. Movable, and thread-safe.
class Reader {
 public:
  Reader(Reader&&) noexcept;
  Reader& operator=(Reader&&) noexcept;
  ~Reader();

  const Generator& generator() const;
  const Window& window() const;  // Resolved.
  DType dtype() const;
  const Shape& shape() const;
  uint64_t element_count() const;
  uint64_t byte_size() const;

  // Checks `range` against the window, and returns it with its count.
  absl::StatusOr<Range> Resolve(const Range& range) const;

  // For a range inside the window.
  Cost cost(const Range& range = {}) const;

  // True where the reader keeps its place in a sequential engine. Fills then take turns, and are
  // cheap only if each starts where the last ended: fill in order, one at a time. A reader of a
  // bucket asks for the same, since it overlaps the requests of one fill itself.
  bool sequential() const;

  // True if it reads files, and not its generator.
  bool stored() const;

  // Writes elements first, first + 1, ... of the window until `out` is full. `out` needs no
  // alignment, but must hold whole elements and end inside the window (else INVALID_ARGUMENT).
  // Then it fails only if cancelled, if cost().memory_bytes is more than the machine has, or with
  // INVALID_ARGUMENT if one of these elements needs a bad element of an operand. A reader of a
  // dataset fails if its files do.
  absl::Status Fill(uint64_t first, std::span<std::byte> out,
                    const Cancellation* cancellation = nullptr) const;

 private:
  friend class Generator;
  struct State;
  explicit Reader(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace tensorwell
