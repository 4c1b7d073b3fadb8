#include "tensorwell/server/rpc/reflection.h"

#include <google/protobuf/descriptor.pb.h>

#include <set>
#include <string>

#include "absl/status/status.h"
#include "grpc/health/v1/health.pb.h"
#include "tensorwell/v1/tensor_service.pb.h"

namespace tensorwell::server {
namespace {

using google::protobuf::FileDescriptor;
using Request = grpc::reflection::v1::ServerReflectionRequest;
using Response = grpc::reflection::v1::ServerReflectionResponse;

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

}  // namespace

Response Reflect(const Request& request) {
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
    response.mutable_error_response()->set_error_code(
        static_cast<int>(absl::StatusCode::kNotFound));
    response.mutable_error_response()->set_error_message("no such file, symbol or extension");
  } else {
    std::set<const FileDescriptor*> added;
    AddWithImports(*file, added, response);
  }
  return response;
}

}  // namespace tensorwell::server
