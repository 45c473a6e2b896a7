// The part of XLA's stable C interface (xla/ffi/api/c_api.h) that the handlers use. Declaring it here spares a
// build from installing jaxlib. XLA only ever adds fields at the ends of these structures.
#pragma once

#include <cstddef>
#include <cstdint>

namespace gnnattn::xla {

constexpr int kMajorVersion = 0, kMinorVersion = 1;
constexpr int kMetadataExtension = 1, kExecuteStage = 3, kBufferArgument = 1, kInvalidArgument = 3;
constexpr int kPred = 1, kS32 = 4, kU8 = 6, kF32 = 11;

struct Extension {
  std::size_t struct_size;
  int type;
  Extension* next;
};

struct Version {
  std::size_t struct_size;
  Extension* extension_start;
  int major_version, minor_version;
};

struct Metadata {
  std::size_t struct_size;
  Version api_version;
  std::uint32_t traits;
};

struct MetadataExtension {
  Extension extension_base;
  Metadata* metadata;
};

struct Buffer {
  std::size_t struct_size;
  Extension* extension_start;
  int dtype;
  void* data;
  std::int64_t rank;
  std::int64_t* dims;
};

struct Buffers {
  std::size_t struct_size;
  Extension* extension_start;
  std::int64_t size;
  int* types;
  void** items;
};

struct ErrorArguments {
  std::size_t struct_size;
  Extension* extension_start;
  const char* message;
  int errc;
};

struct Api {
  std::size_t struct_size;
  Extension* extension_start;
  Version api_version;
  void* internal_api;
  void* (*create_error)(ErrorArguments*);
};

struct CallFrame {
  std::size_t struct_size;
  Extension* extension_start;
  const Api* api;
  void* ctx;
  int stage;
  Buffers args, rets;
};

}  // namespace gnnattn::xla
