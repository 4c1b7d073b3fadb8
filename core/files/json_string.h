#pragma once

#include "tensorwell/core/json_string.h"  // IWYU pragma: export
