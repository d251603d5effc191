// SPDX-License-Identifier: Apache-2.0
#include "kernels.h"

const uint8_t nibble_bits[16] = {0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4};
