// The network on a padded batch, as two handlers of XLA's foreign function interface. models/kernel.py calls them.
#pragma once

namespace gnnattn {

void* forward_handler(void* call_frame);
void* backward_handler(void* call_frame);

}  // namespace gnnattn
