// What device code uses of this header is in prelude.h.
