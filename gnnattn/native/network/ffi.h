// The network on a padded batch, as two handlers of XLA's foreign function interface. models/kernel.py calls them.
#pragma once

#include "xla/ffi/api/c_api.h"

extern "C" XLA_FFI_Error* gnnattn_forward(XLA_FFI_CallFrame* frame);
extern "C" XLA_FFI_Error* gnnattn_backward(XLA_FFI_CallFrame* frame);
