// A float vector with a constant, so that formulas read as they do in the docs.
//
// Included inside a namespace: see formulas.h.

#define TW_MIXED_OPERATOR(op)                  \
  template <class V, class = LaneOf<V>>        \
  TW_FORMULA auto operator op(V a, double b) { \
    return a op Splat<V>(b);                   \
  }                                            \
  template <class V, class = LaneOf<V>>        \
  TW_FORMULA auto operator op(double a, V b) { \
    return Splat<V>(a) op b;                   \
  }
TW_MIXED_OPERATOR(+)
TW_MIXED_OPERATOR(-)
TW_MIXED_OPERATOR(*)
TW_MIXED_OPERATOR(/)
TW_MIXED_OPERATOR(<)
#undef TW_MIXED_OPERATOR
