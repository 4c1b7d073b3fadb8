#include "tensorwell/server/reflection.h"

#include <google/protobuf/descriptor.pb.h>

#include <set>
#include <string>

#include "grpc/health/v1/health.pb.h"
#include "grpc/reflection/v1/reflection.pb.h"
#include "tensorwell/core/status.h"
#include "tensorwell/proto/grpc_status.h"
#include "tensorwell/v1/tensor_service.pb.h"

namespace tensorwell::server {
namespace {

using google::protobuf::FileDescriptor;
using Request = grpc::reflection::v1::ServerReflectionRequest;
using Response = grpc::reflection::v1::ServerReflectionResponse;

// A request holds one name, and is echoed in its response.
constexpr size_t kMaxRequestBytes = 16 << 10;

void AddWithImports(const FileDescriptor& file, std::set<const FileDescriptor*>& added,
                    Response& response) {
  if (!added.insert(&file).second) return;
  google::protobuf::FileDescriptorProto message;
  file.CopyTo(&message);
  file.CopyJsonNameTo(&message);
  response.mutable_file_descriptor_response()->add_file_descriptor_proto(
      message.SerializeAsString());
  for (int i = 0; i < file.dependency_count(); ++i)
    AddWithImports(*file.dependency(i), added, response);
}

Response Answer(const Request& request) {
  const auto& pool = *google::protobuf::DescriptorPool::generated_pool();
  Response response;
  response.set_valid_host(request.host());
  *response.mutable_original_request() = request;

  const FileDescriptor* file = nullptr;
  switch (request.message_request_case()) {
    case Request::kListServices:
      // Naming these types is also what links their descriptors into the program.
      for (const auto* type : {grpc::health::v1::HealthCheckRequest::descriptor(),
                               Request::descriptor(), v1::GenerateTensorRequest::descriptor()}) {
        response.mutable_list_services_response()->add_service()->set_name(
            std::string(type->file()->service(0)->full_name()));
      }
      return response;
    case Request::kAllExtensionNumbersOfType:
      if (pool.FindMessageTypeByName(request.all_extension_numbers_of_type()) == nullptr) break;
      response.mutable_all_extension_numbers_response()->set_base_type_name(
          request.all_extension_numbers_of_type());
      return response;
    case Request::kFileByFilename:
      file = pool.FindFileByName(request.file_by_filename());
      break;
    case Request::kFileContainingSymbol:
      file = pool.FindFileContainingSymbol(request.file_containing_symbol());
      break;
    default:
      break;
  }
  if (file == nullptr) {
    response.mutable_error_response()->set_error_code(grpc::StatusCode::NOT_FOUND);
    response.mutable_error_response()->set_error_message("no such file, symbol or extension");
  } else {
    std::set<const FileDescriptor*> added;
    AddWithImports(*file, added, response);
  }
  return response;
}

class ReflectionCall final : public grpc::ServerGenericBidiReactor {
 public:
  ReflectionCall(Runtime& runtime, const grpc::GenericCallbackServerContext& context)
      : runtime_(runtime), record_{.peer = context.peer()} {
    const std::string& method = context.method();
    if (method == "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo" ||
        method == "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo") {
      record_.method = Method::kReflection;
    }
    if (const absl::Status status = runtime.Authenticate(context); !status.ok()) {
      End(status);
    } else if (record_.method != Method::kReflection) {
      End(absl::UnimplementedError(
          absl::StrFormat("method %s is unknown to this release", Quote(method))));
    } else {
      StartRead(&message_);
    }
  }

  void OnReadDone(bool ok) override {
    if (!ok) return End(absl::OkStatus());
    grpc::Slice bytes;
    Request request;
    if (message_.Length() > kMaxRequestBytes || !message_.DumpToSingleSlice(&bytes).ok() ||
        !request.ParseFromArray(bytes.begin(), static_cast<int>(bytes.size()))) {
      return End(Invalid("the message is not a ServerReflectionRequest of a sensible size"));
    }
    const grpc::Slice response(Answer(request).SerializeAsString());
    grpc::ByteBuffer(&response, 1).Swap(&message_);
    StartWrite(&message_);
  }

  void OnWriteDone(bool ok) override {
    if (!ok) return End(absl::CancelledError("the client went away"));
    message_.Clear();
    StartRead(&message_);
  }

  void OnDone() override {
    runtime_.telemetry.Finish(record_);
    delete this;
  }

 private:
  void End(const absl::Status& status) {
    record_.status = status;
    Finish(ToGrpcStatus(status));
  }

  Runtime& runtime_;
  CallRecord record_;
  grpc::ByteBuffer message_;
};

class ReflectionService final : public grpc::CallbackGenericService {
 public:
  explicit ReflectionService(Runtime& runtime) : runtime_(runtime) {}

  grpc::ServerGenericBidiReactor* CreateReactor(
      grpc::GenericCallbackServerContext* context) override {
    return new ReflectionCall(runtime_, *context);
  }

 private:
  Runtime& runtime_;
};

}  // namespace

std::unique_ptr<grpc::CallbackGenericService> MakeReflectionService(Runtime& runtime) {
  return std::make_unique<ReflectionService>(runtime);
}

}  // namespace tensorwell::server
