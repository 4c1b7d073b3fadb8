tensorwell_floor(
  PUBLIC_HEADERS
    plans/plan.h
)
