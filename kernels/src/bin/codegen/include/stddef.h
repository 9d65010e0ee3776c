/* Stands in for the compiler's header, which a bare libclang does not ship. */
#pragma once

typedef __SIZE_TYPE__ size_t;
