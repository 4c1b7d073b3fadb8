// Stores: the core's folder, and one whose calls go to a Python object.

#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <cstring>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tensorwell/client/python/native/support.h"
#include "tensorwell/core/files/internal/posix.h"
#include "tensorwell/core/files/internal/read_back.h"
#include "tensorwell/core/files/output_file.h"
#include "tensorwell/core/files/store.h"

namespace tensorwell::python {
namespace {

namespace fs = std::filesystem;

std::string Cannot(std::string_view action, const fs::path& path) {
  return absl::StrFormat("cannot %s %s", action, internal::QuotePath(path));
}

class PythonFile final : public ReadableFile {
 public:
  explicit PythonFile(fs::path path) : path_(std::move(path)) {}

  absl::Status Open(nb::handle store, const std::string& name) {
    return CallPython(Cannot("read", path_), [&] {
      file_.object = Invoke(store.attr("open"), name);
      size_ = nb::cast<uint64_t>(file_.object.attr("size"));
    });
  }

  const fs::path& path() const override { return path_; }
  uint64_t size() const override { return size_; }

  absl::Status Read(uint64_t offset, std::span<std::byte> out) const override {
    bool is_whole = false;
    TW_RETURN_IF_ERROR(CallPython(Cannot("read", path_), [&] {
      const auto data = nb::cast<nb::bytes>(Invoke(file_.object.attr("read"), offset, out.size()));
      is_whole = data.size() == out.size();
      if (is_whole && !out.empty()) std::memcpy(out.data(), data.data(), out.size());
    }));
    return is_whole ? absl::OkStatus()
                    : absl::DataLossError(Cannot("read", path_) + ": it has shrunk");
  }

 private:
  fs::path path_;
  Held file_;
  uint64_t size_ = 0;
};

// Calls a tensorwell._files.bucket.Bucket.
class PythonStore final : public Store {
 public:
  PythonStore(nb::object bucket, fs::path location)
      : location_(std::move(location)),
        writes_in_place_(nb::cast<bool>(bucket.attr("writes_in_place"))) {
    bucket_.object = std::move(bucket);
  }

  const fs::path& location() const override { return location_; }

  absl::StatusOr<uint64_t> Stat(const std::string& name) override {
    uint64_t size = 0;
    TW_RETURN_IF_ERROR(CallPython(Cannot("find", location_ / name), [&] {
      size = nb::cast<uint64_t>(Invoke(bucket_.object.attr("stat"), name));
    }));
    return size;
  }

  absl::StatusOr<std::shared_ptr<const ReadableFile>> Open(const std::string& name) override {
    auto file = std::make_shared<PythonFile>(location_ / name);
    TW_RETURN_IF_ERROR(file->Open(bucket_.object, name));
    return file;
  }

  absl::Status ReadRanges(std::span<const FileRange> ranges) override {
    return CallPython(Cannot("read from", location_), [&] {
      nb::list wanted;
      for (const auto& [name, offset, out] : ranges) {
        wanted.append(nb::make_tuple(name, offset, out.size()));
      }
      // A driver's tasks may outlive an interrupted call, so they get no view of our memory.
      const auto store = [&](size_t index, size_t start, const nb::bytes& data) {
        std::memcpy(ranges[index].out.data() + start, data.data(), data.size());
      };
      Invoke(bucket_.object.attr("read_ranges"), wanted, nb::cpp_function(store));
    });
  }

  bool IsRemote() const override { return true; }

  absl::Status Put(const std::string& name, uint64_t size, const ChunkSource& source) override {
    const std::string context = Cannot("write", location_ / name);
    Held upload;
    TW_RETURN_IF_ERROR(CallPython(
        context, [&] { upload.object = Invoke(bucket_.object.attr("put"), name, size); }));
    internal::ReadBack read_back;
    absl::Status status =
        VisitExactly(source, size, [&](uint64_t, std::span<const std::byte> data) {
          if (writes_in_place_) read_back.NoteWritten(data);
          return CallPython(context, [&] {
            Invoke(upload.object.attr("write"), nb::bytes(data.data(), data.size()));
          });
        });
    if (status.ok()) status = CallPython(context, [&] { Invoke(upload.object.attr("commit")); });
    if (status.ok()) return writes_in_place_ ? read_back.Check(Open(name)) : status;
    status.Update(CallPython(context, [&] { Invoke(upload.object.attr("discard")); }));
    return status;
  }

  absl::Status PutIfAbsent(const std::string& name, std::string_view bytes) override {
    return CallPython(Cannot("write", location_ / name), [&] {
      Invoke(bucket_.object.attr("put_if_absent"), name, nb::bytes(bytes.data(), bytes.size()));
    });
  }

  absl::Status List(const std::string& prefix, const Visitor& visitor) override {
    absl::Status visited;
    TW_RETURN_IF_ERROR(CallPython(Cannot("list", location_), [&] {
      const nb::object files =
          Invoke(bucket_.object.attr("list"), nb::bytes(prefix.data(), prefix.size()));
      for (const nb::handle file : files) {
        visited =
            visitor(nb::cast<std::string>(file[0]), nb::cast<std::optional<uint64_t>>(file[1]));
        if (!visited.ok()) return;
      }
    }));
    return visited;
  }

  // No driver says whether its server honours a condition, and some servers ignore one in silence.
  bool DecidesRaces() override { return false; }

  absl::Status Remove(const std::string& name) override {
    return CallPython(Cannot("remove", location_ / name),
                      [&] { Invoke(bucket_.object.attr("remove"), name); });
  }

  bool WritesInPlace() const override { return writes_in_place_; }

 private:
  const fs::path location_;
  const bool writes_in_place_;
  Held bucket_;
};

absl::Status PutBytes(Store& store, const std::string& name, const nb::bytes& data) {
  const std::span bytes(static_cast<const std::byte*>(data.data()), data.size());
  return RunWithoutGil([&] {
    return store.Put(name, bytes.size(),
                     [&](const ChunkVisitor& visitor) { return visitor(0, bytes); });
  });
}

// As bytes, since a name need not be UTF-8.
nb::list ListNames(Store& store) {
  using Names = std::vector<std::string>;
  const auto names = WaitFor<Names>([&]() -> absl::StatusOr<Names> {
    Names found;
    TW_RETURN_IF_ERROR(store.List("", [&](std::string_view name, std::optional<uint64_t>) {
      found.emplace_back(name);
      return absl::OkStatus();
    }));
    return found;
  });
  nb::list list;
  for (const std::string& name : names) list.append(nb::bytes(name.data(), name.size()));
  return list;
}

nb::bytes ReadStart(Store& store, const std::string& name, uint64_t count) {
  const auto data = WaitFor<std::string>([&]() -> absl::StatusOr<std::string> {
    TW_ASSIGN_OR_RETURN(const auto file, store.Open(name));
    return file->ReadStart(count);
  });
  return nb::bytes(data.data(), data.size());
}

}  // namespace

void BindStores(nb::module_& module) {
  module.def("is_url", internal::IsUrl);
  module.def("check_path", [](const fs::path& path) { Check(internal::CheckPath(path)); });

  nb::class_<Store>(module, "Store")
      .def_static("local", LocalStore)
      .def_static("of_bucket",
                  [](nb::object bucket, const std::string& location) -> std::shared_ptr<Store> {
                    return std::make_shared<PythonStore>(std::move(bucket), location);
                  })
      .def("describe", [](const Store& self) { return internal::QuotePath(self.location()); })
      .def("names", ListNames)
      .def("read_start", ReadStart)
      .def("put", [](Store& self, const std::string& name, const nb::bytes& data) {
        Check(PutBytes(self, name, data));
      });

  nb::class_<OutputFile>(module, "OutputFile")
      .def_static("open",
                  [](const fs::path& path, bool in_place) {
                    return WaitFor<OutputFile>(
                        [&] { return OutputFile::Open(path, {.in_place = in_place}); });
                  })
      .def("append",
           [](OutputFile& self, const Bytes& data) {
             Check(RunWithoutGil([&] { return self.Append(Span(data)); }));
           })
      .def("commit", [](OutputFile& self) { Check(RunWithoutGil([&] { return self.Commit(); })); })
      .def("close", [](OutputFile& self) { const OutputFile discarded = std::move(self); });
}

}  // namespace tensorwell::python
